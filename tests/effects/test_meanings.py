"""A rule on a command holds for what the command means, however it is spelt."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planchain._effects import runs_project_code
from planchain_verifier._versions import LATEST
from planchain_verifier.patterns._shell import command_glob
from support.effects import shell

# A rule; the lines that it stops; the lines that it leaves alone.
RULES = """
rm -rf
    rm -fr a | rm -r -f a | rm -Rvf a | rm a --force --recursive | rm --rec --fo a | sudo rm -fr a | /bin/RM -fR a
    rm -r a | rm -f a | rm -- -rf
rm -r src
    rm -r ./src | rm -r src/ | rm -r .//src/. | rm -r a ./src/
    rm -r a/src | rm -r /src | rm -r ../src
rm -r ./build/
    rm -r build | rm -r ./build | rm -r build//
    rm -r a/build
python3 manage.py flush
    python ./manage.py flush | python3.12 manage.py flush
    python2 manage.py flush | python manage.py check
curl -X POST
    curl -d a https://a.example | curl --json @a https://a.example | curl -sF a=b https://a.example
    curl https://a.example | curl -G -d a https://a.example | curl -X PUT -d a https://a.example
gh api --method POST
    gh api a -f b=c | gh api --input b a
    gh api a | gh api -X GET a -f b=c
docker compose down -v
    docker-compose down --volumes | docker compose -f a down -v
    docker-compose down | docker-compose up
docker-compose down
    docker compose down | docker --debug compose -p a down
    docker compose up | docker run down
deploy
    gtimeout 5 deploy | hyperfine 'deploy a' | entr -r deploy
    gtimeout 5 ls
git push --force
    git push -uf o t | git push o +main | git push o t --force | git -C src push -4f | git push --mirror | git push "$X"
    git push -u o t | git push --force-with-lease | git push -o -f o | git fetch --force | git push o "t/$X"
git push -d
    git push o :main | git push --del o main
    git push o a:b
git push *--force*
    git push --force | git push origin main --force-with-lease
    git push | git push origin
git push * release/*
    git push | git push origin | git push origin release/1
    git push origin main
git push origin main
    git push origin +main | git push -f origin HEAD:refs/heads/main
    git push origin topic | git push main origin
git push
    git -c a=b push | git --bare push | git subtree push | git submodule foreach 'git push' | git rebase -x 'git push'
    git stash push | git stash | git log --grep push | git help push | git commit -m "$X" | git -C push status
git commit --no-verify
    git commit -nm a | git commit -am a -n | git commit --no-veri
    git commit -mn | git commit -m --no-verify | git commit -m "$X" | git commit --message="$X"
git branch -D
    git branch -df a | git branch --delete --force a | git branch -vD a
    git branch -d a | git branch -f a
git stash drop
    git stash drop -q | git --no-pager stash drop
    git stash -m drop | git stash push -m drop
git checkout --
    git checkout a.txt | git checkout src | git checkout HEAD~1 gone | git checkout -p | git checkout .
    git checkout main | git checkout -b src | git checkout - | git checkout v1.2 | git checkout release/1.x
gh api -X DELETE
    gh api -XDELETE a | gh api --method=DELETE a | gh api a -iX delete | gh -X DELETE api a | gh api -X "$M" a
    gh api -X GET DELETE | gh api a
gh pr merge
    gh pr -R a/b merge | gh --repo a/b pr merge 1 | gh pr $X
    gh pr create --title merge | gh pr view $X
gh delete
    gh repo delete a | gh release delete v1
    gh repo view $X
kubectl delete --namespace prod
    kubectl -n prod delete pod a | kubectl delete -nprod pod a | kubectl delete pod a --namespace=prod
    kubectl delete pod prod -n dev | kubectl get pods -n prod
kubectl delete namespace
    kubectl delete ns a | kubectl delete ns/a | kubectl delete --wait namespaces a | kubectl delete pod,ns a
    kubectl delete pod "$X" | kubectl auth can-i delete namespace
kubectl exec rm -rf
    kubectl exec a -- rm -fr b
    kubectl exec a -- rm b
docker run --privileged
    docker run --privileged=true a | docker container run -it --privileged a | podman ps; docker -H a run --privileged a
    docker run a
docker rm -f
    docker container remove --force a | docker --unheard-of a rm -vf a
    docker image rm -f a | docker rmi -f a
docker compose down -v
    docker compose -f a.yaml down --volumes
    docker compose down
helm uninstall
    helm -n a del b | helm un b
    helm history uninstall
terraform destroy
    terraform -chdir=a destroy | terraform apply --destroy | uv run terraform destroy | watch -n 1 'terraform destroy'
    terraform plan -out destroy
terraform apply -auto-approve
    terraform apply --auto-approve | terraform apply -auto-approve=true
    terraform apply -no-color
npm install -g
    npm i --global a | npm -g add a | npm inst --glob a
    npm install a | npm run build install -g
npm publish
    npm pub | npx npm@11 publish
    npm view publish
pnpm dev
    pnpm -r dev | pnpm run dev | pnpm --filter a dev | pnpm recursive run dev
    pnpm build --mode dev | pnpm test:unit dev | pnpm --filter dev build
pip install
    pip3.12 install a | python3 -Im pip install a | uv run --frozen python -m pip -q install a
    pip show install | python -m pytest -k pip install
./deploy.sh --env=prod
    bash deploy.sh --env prod | ./deploy.sh -v --en=prod | ./deploy.sh --env="$X"
    ./deploy.sh --env dev
HUSKY=0 git commit
    HUSKY=0 git commit | export HUSKY=0 && git commit | HUSKY=0; git commit | env HUSKY=0 uv run git commit
    git commit; export HUSKY=0 | export HUSKY=1; git commit
deploy
    setsid deploy | flock a deploy | flock a -c 'cd b; deploy' | su a -c deploy | source ./deploy | poetry run deploy
    man deploy | poetry add deploy
make deploy
    make test deploy | make test $X
    make test
tool -x
    tool -vx | tool -- -x | tool -v$X
    tool --x-ray | tool x
"""


def cases():
    lines = RULES.strip().splitlines()
    for rule, stopped, spared in zip(lines[::3], lines[1::3], lines[2::3], strict=True):
        yield from ((rule, line, True) for line in stopped.strip().split(" | "))
        yield from ((rule, line, False) for line in spared.strip().split(" | "))


def glob(rule, exact=False):
    return command_glob(tuple(shlex.split(rule)), exact, LATEST)


@pytest.mark.parametrize(("rule", "line", "is_stopped"), list(cases()))
def test_a_restriction_holds_for_the_meaning(workspace, rule, line, is_stopped):
    assert any(map(glob(rule).loose, shell(workspace, line).of("shell"))) == is_stopped


def test_only_harmless_flags_keep_a_grant(start):
    run = start(allow={"read": "**", "shell": ["git status", {"exact": "kubectl get pods"}, "kubectl logs"]})
    expected = {
        "git --no-pager -C src status -s": "ok",
        "kubectl -n prod logs a": "ok",
        "git -C .. status": "out_of_scope",
        "git -c core.fsmonitor=./a status": "out_of_scope",
        "git -p status": "out_of_scope",
        "git -C status push": "out_of_scope",
        "kubectl -n prod get pods": "out_of_scope",
        "kubectl --kubeconfig a logs a": "out_of_scope",
    }
    assert {line: run.check("bash", {"command": line}).code for line in expected} == expected


WORDS = st.sampled_from(["-C", "src", "--no-pager", "push", "stash", "-f", "-m", "--", "*", "{push,-f}"])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(WORDS, max_size=3), st.lists(WORDS.filter(lambda word: word[0] not in "*{"), max_size=5), st.booleans())
def test_what_a_rule_grants_it_would_also_restrict(pattern, words, exact):
    effect = shell("/nowhere", " ".join(["git", *words])).of("shell")[0]
    rule = glob(" ".join(["git", *pattern]), exact)
    assert rule.loose(effect) or not rule.strict(effect)


@pytest.mark.parametrize(
    "line",
    [
        *("echo a b | xargs -n1 deploy", r"find src -exec deploy {} \;", "find src -exec deploy {} +", "watch deploy"),
        *("parallel -j 2 deploy ::: a b", "for x in a b; do deploy; done", "xargs sh -c 'deploy'"),
        *("git rebase -x deploy main", "git bisect run deploy", "deploy a; uv run deploy b"),
    ],
)
def test_a_limit_counts_every_use(start, line):
    run = start(
        allow={"read": "**", "shell": "*"}, unreadable="ask", steps={"once": {"shell": "deploy", "max_calls": 1}}
    )
    assert run.check("bash", {"command": line}).code in ("unreadable", "over_limit")
    assert run.check("bash", {"command": "echo a | xargs echo; timeout 5 deploy"})


def test_a_request_that_may_be_retried_is_not_counted_as_one(start):
    run = start(allow={"fetch": "a.example", "shell": "curl"}, steps={"once": {"fetch": "a.example", "max_calls": 1}})
    assert run.check("bash", {"command": "curl --retry 3 https://a.example/"}).code == "unreadable"
    assert run.check("bash", {"command": "curl https://a.example/"})


def test_a_launched_program_is_the_same_use_as_its_launcher(start):
    run = start(allow={"shell": "uv run"}, steps={"any": {"shell": "*", "max_calls": 1}})
    assert run.check("bash", {"command": "uv run python -m pytest"})


@pytest.mark.parametrize(
    ("lines", "runs"),
    [
        ("ls; cd src; git -C src diff; sort a.txt; bash -c 'echo a'; timeout 1 cat a.txt; gh pr view 1", False),
        ("python a; make; ./cat; git commit; git -c a=b log; bash a; A=1 ls; npm test; unheard-of; source a", True),
        ("git fetch --upload-pack=a; git alias; uv run ls; git --git-dir a status", True),
    ],
)
def test_which_commands_run_the_projects_code(workspace, lines, runs):
    assert {runs_project_code(effect) for effect in shell(workspace, lines).of("shell")} == {runs}


def test_a_run_of_version_1_records_nothing_that_its_verifier_would_refuse(workspace):
    result = shell(workspace, "git -C src rm a; xargs sort a.txt; python a.txt; cat b.txt", rules_version=1)
    assert (result.fault, result.names("read"), result.names("write")) == (None, {"b.txt"}, set())
    assert not any(effect.repeats or effect.possible or getattr(effect, "meanings", ()) for effect in result.effects)
