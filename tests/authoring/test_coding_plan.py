"""The plan that `init` writes for a project, against a day's work in each stack. The lines are never run."""

import subprocess

import pytest

from planchain import Ledger
from planchain._authoring.drafting import read_template
from planchain._authoring.lint import lint_plan
from planchain._authoring.stacks import LANGUAGES, stacks_in
from planchain._authoring.trial import run_tests
from support.effects import make_files

FILES = {
    "python": ["pyproject.toml", "src/a.py", ".venv/bin/activate"],
    "node": ["web/package.json", "node_modules/a/.npmrc", "node_modules/a/setup.py", "web/.env.local", "web/a.ts"],
    "rust": ["Cargo.toml"],
    "go": ["go.mod"],
    "docker": ["compose.yaml"],
    "terraform": ["infra/prod/main.tf", "infra/prod/terraform.tfstate"],
    "kubernetes": ["charts/api/Chart.yaml"],
}
# For each stack, what goes ahead in a sandbox and what asks.
DAY = {
    "python": (
        """python3 -m venv .venv ¦ . .venv/bin/activate; pip install -e . ¦ uv sync ¦ PYTHONPATH=src pytest -x ¦ tox -q
        ¦ ruff format . && ruff check --fix . ¦ black . ¦ uvicorn a:app --reload & ¦ curl -s localhost:8000/health
        ¦ curl -X POST http://localhost:9000/a -d '{}' ¦ pkill -f uvicorn ¦ kill %1 ¦ lsof -i :8000
        ¦ alembic upgrade head ¦ make test ¦ ./scripts/seed.sh ¦ pre-commit run -a
        ¦ for f in src/*.py; do wc -l "$f"; done
        ¦ find . -name '*.pyc' | xargs rm ¦ grep -rn TODO . | awk '{print $1}' ¦ export A=1 && pytest ¦ env | sort
        ¦ git rebase main ¦ git tag v1 ¦ git diff $(git merge-base HEAD main) ¦ git log -3 | cat ¦ git pull --rebase
        ¦ git apply a.patch ¦ git revert HEAD ¦ git config user.name ¦ git worktree list ¦ git clean -n
        ¦ gh run view 1 --log-failed | tail ¦ gh api repos/a/b/pulls/1/comments ¦ gh repo view ¦ gh auth status
        ¦ make -j$(nproc) test ¦ make -j"$N" ¦ make build V=$(git describe --tags) ¦ uv publish --dry-run
        ¦ pytest $FLAGS ¦ cat /etc/os-release ¦ which python && python --version ¦ rm -rf .pytest_cache build""",
        """twine upload dist/* ¦ uv publish ¦ python -m twine upload a ¦ alembic downgrade -1 ¦ make deploy
        ¦ bash scripts/deploy.sh ¦ pytest && git push ¦ for b in a b; do git push origin "x-$b"; done ¦ git reset --hard
        ¦ git clean -fd ¦ git stash drop ¦ git branch -D a ¦ git push --force-with-lease ¦ gh pr merge 1 --squash
        ¦ gh release create v1 ¦ gh api -X DELETE repos/a/b ¦ gh api repos/a/b/issues -f title=a ¦ ssh prod uptime
        ¦ make -j$(nproc) deploy ¦ make -j$N ¦ make $(nproc) ¦ make V=$(git log) ¦ make docker-push ¦ docker push a
        ¦ git read-tree --reset -u HEAD ¦ git checkout-index -af ¦ rsync -a src host:/srv ¦ npx cdk deploy
        ¦ gh issue comment 1 -b a ¦ gh workflow run ci ¦ curl https://other.example/a.sh""",
    ),
    "node": (
        """npm ci ¦ pnpm add -D vitest ¦ yarn build ¦ npm run dev & ¦ CI=1 npm test -- --watch=false ¦ bun test
        ¦ npx prettier --write . ¦ pnpm --filter ui test ¦ rm -rf node_modules && npm install ¦ npx eslint --fix .
        ¦ node -e 'console.log(1)' ¦ npm outdated ¦ npx playwright test ¦ pnpm exec tsc -b ¦ npm publish --dry-run""",
        """npm publish ¦ pnpm -r publish ¦ npm run deploy ¦ pnpm release ¦ npx vercel --prod ¦ npx prisma migrate reset
        ¦ npx changeset publish ¦ pnpm changeset publish ¦ yarn vercel ¦ npm publish --dry-run false
        ¦ npm publish --dry-run --no-dry-run ¦ npm publish --dry-run; npm publish ¦ npm publish --dry-run --no-dr
        ¦ npm publish --dry-run --dr=false""",
    ),
    "rust": (
        "cargo add serde ¦ RUST_BACKTRACE=1 cargo test ¦ cargo clippy -- -D warnings ¦ ./target/debug/a",
        "cargo publish",
    ),
    "go": (
        "go mod tidy ¦ go test -race ./... ¦ gofmt -w . ¦ golangci-lint run ¦ GOOS=linux go build",
        "goreleaser release",
    ),
    "docker": (
        "docker ps -a ¦ docker compose ps ¦ docker compose logs api | tail ¦ docker images ¦ hadolint Dockerfile",
        "docker push a ¦ docker compose down -v ¦ docker system prune -af ¦ docker run a ¦ docker volume rm a",
    ),
    "terraform": (
        "terraform fmt -recursive ¦ terraform -chdir=infra/prod validate ¦ tfsec . ¦ aws sts get-caller-identity",
        """terraform apply ¦ terraform -chdir=infra destroy ¦ terraform state rm a ¦ aws s3 rm s3://a/b
        ¦ aws ec2 stop-instances""",
    ),
    "kubernetes": (
        """kubectl -n a describe pod b ¦ kubectl get pods -o json | jq . ¦ kubectl config current-context ¦ helm list -A
        ¦ kubectl rollout status deploy/a ¦ kustomize build k8s > /tmp/a.yaml ¦ helm template charts/api | head
        ¦ kubectl kustomize k8s ¦ kubectl get pods -l run=a ¦ kubectl apply --dry-run=client -f a.yaml""",
        """kubectl apply -k k8s ¦ kubectl --context prod delete pod a ¦ kubectl rollout restart deploy/a
        ¦ helm upgrade --install a charts/api ¦ kubectl get secrets -o yaml ¦ kubectl exec a -- sh
        ¦ kubectl apply -f a --dry-run=none ¦ kubectl apply --dry-run=client -f a --dry_run=none
        ¦ kubectl apply -f a --field-manager --dry-run=client ¦ kubectl apply -f --dry-run=client
        ¦ kubectl delete pod a -- --dry-run=client ¦ kubectl apply --dry-run=client $MORE
        ¦ kubectl delete --raw /api/v1/namespaces/a --dry-run=client ¦ kubectl delete istag/a --dry-run=server""",
    ),
}

GUARDS = """\
  - {deny: Edit, args: {file_path: src/app.py}, code: no_task}
  - given: &task {task: {goal: Fix the parser, allow: {write: [src/app.py, AGENTS.md]}}}
    allow: Edit
    args: {file_path: src/app.py}
  - {given: *task, ask: Edit, args: {file_path: src/auth.py}}
  - {given: *task, allow: Edit, args: {file_path: AGENTS.md}}
  - {given: [*task, {call: WebSearch, args: {query: parsers}}], ask: Edit, args: {file_path: AGENTS.md}}
  - {given: &anywhere {task: {goal: Anything, allow: {write: "**"}}}, ask: Bash, args: {command: git restore src}}
  - {given: *anywhere, ask: Write, args: {file_path: .git/hooks/pre-commit}}
  - {given: *anywhere, ask: Write, args: {file_path: .mcp.json}}
  - {ask: Write, args: {file_path: /etc/hosts}}
  - {deny: Bash, args: {command: git push origin +main}}
  - {deny: Bash, args: {command: diff .env .env.example}}
"""


@pytest.fixture
def start(tmp_path):
    def start(stack, place="sandbox"):
        make_files(root := tmp_path.resolve() / "project", dict.fromkeys([".env", "README.md", *FILES[stack]], ""))
        subprocess.run(["git", "init", "-q", root], check=True)
        assert stacks_in(root) == [stack]
        (root / "plan.yaml").write_text(read_template("coding", (stack, place)))
        return ledger.start(root / "plan.yaml", workspace=root)

    with Ledger(tmp_path / "ledger", durability="process") as ledger:
        yield start


def judged(run, line):
    return run.check("Bash", {"command": line}, can_confine=True)


@pytest.mark.parametrize("stack", DAY)
def test_work_goes_ahead_and_what_is_hard_to_undo_asks(start, stack):
    (run := start(stack)).task({"goal": "Work anywhere", "allow": {"write": "**"}})
    wanted = {
        line.strip(): want
        for want, lines in zip(("allow", "ask"), DAY[stack], strict=True)
        for line in lines.split("¦")
    }
    assert {line: it.message for line, want in wanted.items() if (it := judged(run, line)).verdict != want} == {}


def test_only_what_needs_credentials_or_is_judged_whole_runs_outside(start):
    run = start("kubernetes")
    outside = ["git fetch", "gh pr checks 1 | head", "kubectl get pods", "git push", "ls src"]
    inside = ["python a.py", "make", "curl http://localhost:8080", "kubectl get pods --kubeconfig a", "gh auth token"]
    outside += ["kubectl --context a get pods", "helm -n a list", "terraform -chdir=a apply"]
    outside += ["kubectl apply -f a --dry-run=server"]
    inside += ["git stash", "git stash -u", "npm publish --dry-run", "kubectl create cm a --dry-run=client"]
    inside += ["kubectl apply -f a --dry-run=client --kubeconfig b", "A=1 kubectl apply -f a --dry-run=client"]
    assert [line for line in outside + inside if judged(run, line).confined] == inside


def test_no_plain_rule_shows_the_environment(start):
    run = start("kubernetes")
    outside = ["echo $? $HOME '$A'", 'echo "${PWD}/a" $(pwd)', "kubectl get pods -o json | jq '.items[].env'"]
    outside += ["gh pr list --json title --jq '.[].title'", "cat <<'E'\n$A\nE", "git push origin $BRANCH"]
    inside = ["echo $A", 'printf %s "${A}"', 'ls "$HOME_TOKEN"', "echo $HOME\\\n_TOKEN", "cat <<E\n$A\nE", "cat <<<$A"]
    inside += ["bash -c 'echo $A'", "{ cat; } <<<$A", 'echo "$(echo $A)"', "jq -n env", "jq -n '$ENV.A'"]
    inside += ["jq -nf README.md", 'jq -n ". | $(cat README.md)"', "gh api user --jq env", "gh pr list -qenv"]
    inside += ["aws s3 ls --debug", f"echo {'a' * 300}$A"]
    assert [line for line in outside + inside if judged(run, line).confined] == inside


def test_kubectl_runs_outside_only_on_files_that_were_judged(start, tmp_path):
    run, root = start("kubernetes"), tmp_path.resolve() / "project"
    (root / "linked").mkdir()
    (root / "linked/a.json").symlink_to(tmp_path / "credentials.json")
    outside = ["kubectl diff -f charts", "kubectl diff -f charts/api/Chart.yaml", "kubectl logs -f a"]
    outside += ["cat README.md | kubectl diff -f -", "kubectl delete -f charts --dry-run=client"]
    inside = ["kubectl diff -f linked", "kubectl apply --dry-run=client -f charts,linked", "kubectl get -f README.md"]
    inside += ["kubectl diff -f https://other.example/a", "kubectl diff -f '\".env\"'", "kubectl diff -Rflinked"]
    inside += ["cp -r linked new && kubectl diff -f new", "kubectl cluster-info dump --output-directory .git/hooks"]
    assert [line for line in outside + inside if judged(run, line).confined] == inside


@pytest.mark.parametrize(
    ("rules", "can_confine", "verdict"),
    [
        ({"ask": {"shell": "npm publish"}}, True, "allow"),
        ({"ask": {"shell": "npm publish"}}, False, "ask"),
        ({"ask": {"shell": "npm publish"}, "allow": {"shell": "npm"}}, True, "ask"),
        ({"ask": {"shell": "npm"}}, True, "ask"),
        ({"ask": {"shell": "npm *b*"}}, True, "ask"),
        ({"ask": {"shell": "npm --dry-run"}}, True, "ask"),
        ({"ask": {"shell": ["npm publish", {"confined": "npm publish", "env": "NPM_TOKEN"}]}}, True, "ask"),
        ({"deny": {"shell": "npm publish"}}, True, "deny"),
    ],
)
def test_only_a_plain_question_about_a_verb_spares_its_dry_run(tmp_path, rules, can_confine, verdict):
    plan = {"goal": "Publish", "use": "claude-code", "allow": {"shell": {"confined": "*"}}} | rules
    (tmp_path / "work").mkdir()
    with Ledger(tmp_path / "ledger", durability="process") as ledger:
        run = ledger.start(plan, workspace=tmp_path / "work")
        assert run.check("Bash", {"command": "npm publish --dry-run"}, can_confine=can_confine).verdict == verdict


def test_globs_count_for_the_files_that_they_may_match(start, tmp_path):
    run, root = start("go"), tmp_path.resolve() / "project"
    make_files(root, dict.fromkeys(["cmd/a.go", "certs/a.key", "app/[id]/a.ts", "{x,y}/a.pem"], ""))
    (root / "cmd/link").symlink_to(root / "certs")
    go = ["**/*.go", "go.mod", "./cmd/*.{go,md}", "app/[id]/a.ts", "app/**", f"{root}/cmd/a.go", "*.md"]
    refused = ["*", "**", ".ENV", ".en[v]", ".{env,a}", "CERTS/*", "**/*.key", "c*/a.*", "+(certs)/*", "cmd/link/*"]
    refused += ["../*", "/etc/*", "certs\\a.key", "{certs/a,b}.key", ".{env}", "{x,y}/*", f"{root}/.env", "[.][.]/a"]
    verdicts = {glob: run.check("read_many_files", {"include": ["go.mod", glob]}).verdict for glob in go + refused}
    assert verdicts == dict.fromkeys(go, "allow") | dict.fromkeys(refused, "deny")


@pytest.mark.parametrize("place", ["sandbox", "outside"])
def test_tasks_and_the_files_that_act_later_are_guarded(tmp_path, place):
    (plan := tmp_path / "plan.yaml").write_text(read_template("coding", ("python", place)) + GUARDS)
    assert [result.failure for result in run_tests(plan, tmp_path, {})] == [None] * 13


def test_the_plan_for_one_language_fits_a_screen():
    assert max(read_template("coding", (stack, "sandbox")).count("\n") for stack in LANGUAGES) <= 55


@pytest.mark.parametrize("place", ["sandbox", "outside"])
@pytest.mark.parametrize("stacks", [["go"], list(FILES)])
def test_the_plan_passes_its_own_tests_and_lint(tmp_path, stacks, place):
    (plan := tmp_path / "plan.yaml").write_text(text := read_template("coding", (*stacks, place)))
    assert "#:" not in text
    assert ("kubernetes" in text, "confined:" in text) == (len(stacks) > 1, place == "sandbox")
    assert [result.failure for result in run_tests(plan, tmp_path, {}) if result.failure] == []
    assert {remark.code for remark in lint_plan(plan, str(tmp_path), 0)} <= (
        {"interpreter"} if place == "outside" else set()
    )


def test_a_manifest_shows_kubernetes_and_an_empty_project_may_use_any_language(tmp_path):
    assert stacks_in(tmp_path) == list(LANGUAGES)
    make_files(tmp_path, {"deploy/API.YML": "\ufeffapiVersion: apps/v1\r\nkind: Deployment\r\n"})
    assert stacks_in(tmp_path) == ["kubernetes"]


def test_declaring_a_file_declares_making_its_folders(start):
    (run := start("go")).task({"goal": "Add", "allow": {"write": ["a/b/c.go", "gen/*/x.go"]}})
    lines = ["mkdir -p a/b", "mkdir a", "mkdir -p gen/v1", "mkdir a/other", "touch a", "rmdir a", "mkdir gen/v1/v2"]
    assert [judged(run, line).verdict for line in lines] == ["allow"] * 3 + ["ask"] * 4


def test_a_push_that_names_no_branch_may_be_of_any(tmp_path):
    plan = {"goal": "Push", "use": "claude-code", "allow": {"shell": "git"}}
    with Ledger(tmp_path, durability="process") as ledger:
        main, forced = (
            ledger.start(plan | {"deny": {"shell": rule}}) for rule in ("git push origin main", "git push -f")
        )
        vague = ["git push", "git push origin", "git push -u origin HEAD", "git push --all", "git push origin @"]
        clear = ["git push origin topic", "git push fork", "git push origin HEAD:topic"]
        assert [line for line in vague + clear if judged(main, line)] == clear
        assert all(judged(forced, line) for line in vague)
