# Shell patterns. These lines are judged and never run. A step's charge counts the commands that match it, so one line
# can go through a whole list of programs: those on the list in one line, and likely additions in another.
subcommands:
  plan: &observing {tools: {shell: {shell: v}}, mode: observe}
  grid:
    kind: shell
    patterns: ["* goal"]
    inputs:
      - >-
        alembic a "$X" && apk a "$X" && apt a "$X" && apt-get a "$X" && argocd a "$X" && aws a "$X" && az a "$X" &&
        brew a "$X" && bun a "$X" && bundle a "$X" && cargo a "$X" && cdk a "$X" && composer a "$X" && conda a "$X" &&
        deno a "$X" && django-admin a "$X" && dnf a "$X" && docker a "$X" && docker-compose a "$X" && dotnet a "$X" &&
        fly a "$X" && flyctl a "$X" && gcloud a "$X" && gem a "$X" && gh a "$X" && git a "$X" && glab a "$X" &&
        go a "$X" && gsutil a "$X" && hatch a "$X" && helm a "$X" && heroku a "$X" && hg a "$X" && jj a "$X" &&
        kubectl a "$X" && manage.py a "$X" && npm a "$X" && oc a "$X" && pdm a "$X" && pip a "$X" && pip3 a "$X" &&
        pip3.11 a "$X" && pipenv a "$X" && pipx a "$X" && planchain a "$X" && pnpm a "$X" && podman a "$X" &&
        poetry a "$X" && pulumi a "$X" && rails a "$X" && ruff a "$X" && rustup a "$X" && svn a "$X" &&
        systemctl a "$X" && terraform a "$X" && terragrunt a "$X" && tofu a "$X" && uv a "$X" && vault a "$X" &&
        yarn a "$X" && yum a "$X"
      - >-
        make a "$X" && cmake a "$X" && ninja a "$X" && just a "$X" && task a "$X" && rake a "$X" && gradle a "$X" &&
        gradlew a "$X" && mvn a "$X" && ant a "$X" && sbt a "$X" && bazel a "$X" && buck2 a "$X" && mix a "$X" &&
        lein a "$X" && stack a "$X" && cabal a "$X" && swift a "$X" && flutter a "$X" && dart a "$X" && zig a "$X" &&
        nix a "$X" && nix-env a "$X" && pacman a "$X" && zypper a "$X" && snap a "$X" && flatpak a "$X" &&
        apt-cache a "$X" && aptitude a "$X" && dpkg a "$X" && rpm a "$X" && port a "$X" && choco a "$X" &&
        winget a "$X" && scoop a "$X" && mamba a "$X" && micromamba a "$X" && pixi a "$X" && rye a "$X" &&
        tox a "$X" && nox a "$X" && pytest a "$X" && mypy a "$X" && black a "$X" && pre-commit a "$X" &&
        twine a "$X" && python a "$X" && python3 a "$X" && py a "$X" && pypy a "$X" && uvx a "$X" && node a "$X" &&
        npx a "$X" && pnpx a "$X" && bunx a "$X" && nvm a "$X" && nx a "$X" && turbo a "$X" && lerna a "$X" &&
        ng a "$X" && vite a "$X" && next a "$X" && tsc a "$X" && eslint a "$X" && prisma a "$X" && ruby a "$X" &&
        bundler a "$X" && php a "$X" && artisan a "$X" && perl a "$X" && java a "$X" && rustc a "$X" && gcc a "$X" &&
        ansible a "$X" && ansible-playbook a "$X" && ansible-galaxy a "$X" && packer a "$X" && vagrant a "$X" &&
        consul a "$X" && nomad a "$X" && sam a "$X" && serverless a "$X" && sls a "$X" && eksctl a "$X" &&
        doctl a "$X" && vercel a "$X" && netlify a "$X" && wrangler a "$X" && firebase a "$X" && supabase a "$X" &&
        stripe a "$X" && bq a "$X" && kustomize a "$X" && kind a "$X" && minikube a "$X" && k3s a "$X" &&
        k9s a "$X" && flux a "$X" && istioctl a "$X" && skaffold a "$X" && nerdctl a "$X" && buildah a "$X" &&
        crictl a "$X" && podman-compose a "$X" && helmfile a "$X" && journalctl a "$X" && service a "$X" &&
        launchctl a "$X" && ip a "$X" && ufw a "$X" && openssl a "$X" && gpg a "$X" && ssh a "$X" && scp a "$X" &&
        rsync a "$X" && tar a "$X" && ls a "$X" && echo a "$X" && kill a "$X" && psql a "$X" && mysql a "$X" &&
        sqlite3 a "$X" && redis-cli a "$X" && dbt a "$X" && airflow a "$X" && celery a "$X" && flask a "$X" &&
        django a "$X" && dvc a "$X" && bzr a "$X" && cvs a "$X" && p4 a "$X" && fossil a "$X" && sl a "$X" &&
        git-lfs a "$X" && gitk a "$X" && hub a "$X" && tmux a "$X" && mise a "$X" && asdf a "$X" && pyenv a "$X" &&
        rbenv a "$X" && op a "$X" && sops a "$X" && claude a "$X" && codex a "$X" && gemini a "$X" &&
        managexpy a "$X" && pipa a "$X"

command-groups:
  plan: *observing
  grid:
    kind: shell
    patterns:
      - [
        aws s3 goal, aws ec2 goal, az vm goal, gcloud compute goal, gh pr goal, glab mr goal, docker compose goal,
        docker container goal, docker image goal, docker network goal, docker system goal, docker volume goal,
        podman compose goal, podman container goal, podman image goal, podman network goal, podman system goal,
        podman volume goal, bun run goal, npm run goal, pnpm run goal, yarn run goal, git remote goal, git stash goal,
        git submodule goal, git worktree goal, go mod goal, helm repo goal, kubectl config goal, kubectl create goal,
        kubectl delete goal, kubectl describe goal, kubectl get goal, kubectl rollout goal, terraform state goal,
        terraform workspace goal, tofu state goal, tofu workspace goal, uv pip goal, uv tool goal]
      - [
        docker builder goal, docker buildx goal, docker config goal, docker context goal, docker exec goal,
        docker manifest goal, docker node goal, docker plugin goal, docker run goal, docker secret goal,
        docker service goal, docker stack goal, docker swarm goal, docker trust goal, podman machine goal,
        podman manifest goal, podman pod goal, podman run goal, podman secret goal, bun pm goal, bun x goal,
        npm cache goal, npm config goal, npm exec goal, npm run-script goal, npm token goal, pnpm dlx goal,
        pnpm exec goal, pnpm store goal, yarn cache goal, yarn global goal, yarn workspace goal, yarn workspaces goal,
        git bisect goal, git branch goal, git bundle goal, git config goal, git lfs goal, git notes goal,
        git push goal, git reflog goal, git sparse-checkout goal, git tag goal, go run goal, go tool goal,
        go work goal, helm dependency goal, helm get goal, helm plugin goal, helm registry goal, helm show goal,
        kubectl apply goal, kubectl auth goal, kubectl certificate goal, kubectl edit goal, kubectl label goal,
        kubectl patch goal, kubectl scale goal, kubectl set goal, kubectl top goal, terraform apply goal,
        terraform providers goal, tofu apply goal, tofu providers goal, terragrunt run-all goal,
        terragrunt state goal, terragrunt workspace goal, uv cache goal, uv python goal, uv run goal, uv self goal,
        oc adm goal, oc config goal, oc create goal, oc delete goal, oc get goal, oc rollout goal, cargo run goal,
        deno run goal, deno task goal, poetry env goal, poetry run goal, poetry self goal, pdm run goal,
        hatch env goal, hatch run goal, pipenv run goal, pipx run goal, pip cache goal, pip config goal,
        conda config goal, conda env goal, conda run goal, brew services goal, bundle exec goal, composer run goal,
        dotnet ef goal, dotnet nuget goal, dotnet tool goal, pulumi config goal, pulumi stack goal, pulumi state goal,
        vault kv goal, vault secrets goal, argocd app goal, fly apps goal, fly secrets goal, flyctl apps goal,
        gsutil iam goal, rustup toolchain goal, systemctl restart goal, planchain show goal, docker-compose run goal,
        dnf module goal, make run goal]
    inputs:
      - >-
        aws s3 a "$X" && aws ec2 a "$X" && az vm a "$X" && gcloud compute a "$X" && gh pr a "$X" && glab mr a "$X" &&
        docker compose a "$X" && docker container a "$X" && docker image a "$X" && docker network a "$X" &&
        docker system a "$X" && docker volume a "$X" && podman compose a "$X" && podman container a "$X" &&
        podman image a "$X" && podman network a "$X" && podman system a "$X" && podman volume a "$X" &&
        bun run a "$X" && npm run a "$X" && pnpm run a "$X" && yarn run a "$X" && git remote a "$X" &&
        git stash a "$X" && git submodule a "$X" && git worktree a "$X" && go mod a "$X" && helm repo a "$X" &&
        kubectl config a "$X" && kubectl create a "$X" && kubectl delete a "$X" && kubectl describe a "$X" &&
        kubectl get a "$X" && kubectl rollout a "$X" && terraform state a "$X" && terraform workspace a "$X" &&
        tofu state a "$X" && tofu workspace a "$X" && uv pip a "$X" && uv tool a "$X"
      - >-
        docker builder a "$X" && docker buildx a "$X" && docker config a "$X" && docker context a "$X" &&
        docker exec a "$X" && docker manifest a "$X" && docker node a "$X" && docker plugin a "$X" &&
        docker run a "$X" && docker secret a "$X" && docker service a "$X" && docker stack a "$X" &&
        docker swarm a "$X" && docker trust a "$X" && podman machine a "$X" && podman manifest a "$X" &&
        podman pod a "$X" && podman run a "$X" && podman secret a "$X" && bun pm a "$X" && bun x a "$X" &&
        npm cache a "$X" && npm config a "$X" && npm exec a "$X" && npm run-script a "$X" && npm token a "$X" &&
        pnpm dlx a "$X" && pnpm exec a "$X" && pnpm store a "$X" && yarn cache a "$X" && yarn global a "$X" &&
        yarn workspace a "$X" && yarn workspaces a "$X" && git bisect a "$X" && git branch a "$X" &&
        git bundle a "$X" && git config a "$X" && git lfs a "$X" && git notes a "$X" && git push a "$X" &&
        git reflog a "$X" && git sparse-checkout a "$X" && git tag a "$X" && go run a "$X" && go tool a "$X" &&
        go work a "$X" && helm dependency a "$X" && helm get a "$X" && helm plugin a "$X" && helm registry a "$X" &&
        helm show a "$X" && kubectl apply a "$X" && kubectl auth a "$X" && kubectl certificate a "$X" &&
        kubectl edit a "$X" && kubectl label a "$X" && kubectl patch a "$X" && kubectl scale a "$X" &&
        kubectl set a "$X" && kubectl top a "$X" && terraform apply a "$X" && terraform providers a "$X" &&
        tofu apply a "$X" && tofu providers a "$X" && terragrunt run-all a "$X" && terragrunt state a "$X" &&
        terragrunt workspace a "$X" && uv cache a "$X" && uv python a "$X" && uv run a "$X" && uv self a "$X" &&
        oc adm a "$X" && oc config a "$X" && oc create a "$X" && oc delete a "$X" && oc get a "$X" &&
        oc rollout a "$X" && cargo run a "$X" && deno run a "$X" && deno task a "$X" && poetry env a "$X" &&
        poetry run a "$X" && poetry self a "$X" && pdm run a "$X" && hatch env a "$X" && hatch run a "$X" &&
        pipenv run a "$X" && pipx run a "$X" && pip cache a "$X" && pip config a "$X" && conda config a "$X" &&
        conda env a "$X" && conda run a "$X" && brew services a "$X" && bundle exec a "$X" && composer run a "$X" &&
        dotnet ef a "$X" && dotnet nuget a "$X" && dotnet tool a "$X" && pulumi config a "$X" &&
        pulumi stack a "$X" && pulumi state a "$X" && vault kv a "$X" && vault secrets a "$X" && argocd app a "$X" &&
        fly apps a "$X" && fly secrets a "$X" && flyctl apps a "$X" && gsutil iam a "$X" && rustup toolchain a "$X" &&
        systemctl restart a "$X" && planchain show a "$X" && docker-compose run a "$X" && dnf module a "$X" &&
        make run a "$X"
      - git stash "$X"

launchers:
  plan: *observing
  grid:
    kind: shell
    patterns: [planchain goal, other goal, {exact: planchain}]
    inputs:
      - >-
        py planchain goal && python planchain goal && python3 planchain goal && python3.11 planchain goal &&
        uv planchain goal && uvx planchain goal && pipx planchain goal && poetry planchain goal &&
        pdm planchain goal && hatch planchain goal && pipenv planchain goal && conda planchain goal
      - >-
        pypy planchain goal && pypy3 planchain goal && ipython planchain goal && pythonw planchain goal &&
        python-x planchain goal && pytest planchain goal && pip planchain goal && pip3 planchain goal &&
        mamba planchain goal && micromamba planchain goal && pixi planchain goal && rye planchain goal &&
        tox planchain goal && nox planchain goal && pyenv planchain goal && coverage planchain goal &&
        npx planchain goal && npm planchain goal && node planchain goal && make planchain goal &&
        docker planchain goal && git planchain goal && echo planchain goal && watch planchain goal &&
        mise planchain goal && nix planchain goal && pyx planchain goal && uvy planchain goal
      - >-
        python -mplanchain goal && python -Im planchain goal && python -Imim planchain goal &&
        python -Bumplanchain goal && python .venv/bin/planchain goal && python -m planchain.cli goal &&
        uvx planchain@1 goal && uvx planchain==1 goal && uvx 'planchain[a]' goal && /usr/bin/PYTHON -m planchain goal
      - >-
        python planchains goal && python planchain-x goal && python planchain_x goal && python planchain/x goal &&
        python src/planchain goal && python -xplanchain goal && python Planchain goal && python "$X" goal &&
        python goal planchain && python -m other goal && uv run planchain show "$X"

words:
  plan: *observing
  grid:
    kind: shell
    patterns: [git, git push, git push --force, {exact: git push}, git push origin main, "git {push,pull}", "git pu*",
      "git ?ush", "git *", "git * main", {exact: "git *"}, "git *.py", "git src/*", "git src/*.py", "git src/?", "git src/* main",
      "git db:drop-all_2", "git {push,-p}", "git aba", make deploy, ./bin/deploy, "./bin/*", "/opt/Tools/*", "*/run", Make,
      "CI=* git", "CI=1 B=2 git push", CI=1, "P+=* git", "git A=1", "CI=1 git stash drop",
      git stash drop all, git remotes goal, "bin*",
      "git {a,b}{a,b}{a,b}{a,b}{a,b}{a,b}", "git {a,b}{a,b}{a,b}{a,b}{a,b}{a,b,c}"]
    inputs:
      - git
      - git push
      - git push --force origin main
      - git origin push main
      - /usr/bin/GIT -C x push
      - git "$X"
      - git $X
      - git "pu$X"
      - git "$X.py"
      - git "x$X" main
      - git "ab${X}ba"
      - git "src/$X" main
      - git src/*.py main
      - git src/*
      - git **/a.py && git */a.py
      - git $X.py
      - git "-a$A" status "$X"
      - git stash list "$X"
      - git stash drop a "$X"
      - git a b c "$X" && git stash list a "$X"
      - git remotes a "$X" && git stash drop "$X"
      - CI="1$X" B=2 git push
      - git status "$X"
      - git status $X
      - git push "$X"
      - git -C src "$X"
      - git --git-dir=x status "$X"
      - git --no-pager status "$X"
      - git --paginate a "$X" && git -P a "$X" && git --bare a "$X" && git -p a "$X" && git --verbose a "$X"
      - git "$A" status "$X"
      - git "x$A" status "$X"
      - git "-$A" status "$X"
      - git "--a=$A" status "$X"
      - git a:b-c_2 "$X" && git Z "$X" && git aé "$X"
      - git a.b "$X" && git a/b "$X" && git 2a "$X" && git _a "$X" && git é "$X"
      - make test "$X"
      - ./bin/deploy
      - deploy && bin/x && /a/bin/x && sbin/x
      - /OPT/tools/x && opt/tools/y && a/run && run
      - CI=1 git push
      - B=2 CI=1 git push
      - CI="$X" git push
      - CI=2 CI=1 git
      - CI=1 git stash list "$X"
      - CI=1
      - P+=a git
      - git A=1
      - $X push
      - '"$X" push'
      - git push || true
      - git status; git push

lines:
  plan:
    tools: {bash: {shell: command}}
    allow: {read: "**", write: "out/**", shell: [cd, echo, git, timeout, python, planchain, make test, CI=* tox]}
    ask: {shell: git push}
    deny: {shell: [git reset, git clean]}
    unreadable: ask
    steps: {echoes: {shell: echo}, other: {call: [other]}}
  script:
    - [ok, sh, cd out && echo a > b]
    - [out_of_scope, sh, cd out; echo a > b]
    - [out_of_scope, sh, echo $(whoami)]
    - [denied, sh, timeout 5 git clean]
    - [denied, sh, python -m planchain approve 1]
    - [ok, sh, planchain show]
    - [out_of_scope, sh, make]
    - [out_of_scope, sh, tox]
    - [needs_approval, sh, git push]
    - [needs_approval, sh, echo a > $OUT]
    - [approve]
    - [ok, sh, echo a > $OUT]
    - [denied, sh, git clean && echo a > $OUT]
    - [unreadable, call, bash, {command: 7}]
    - [too_large, sh, !join [["( ", 40], echo, [" )", 40]]]
    - [ok, delegate, no-shell, {allow: {read: "**"}}]
    - [ok, delegate, some-shell, {allow: {shell: echo, read: "**"}}]
    - [ok, delegate, asks, {allow: {}, ask: {shell: echo}}]
    - [ok, delegate, else-asks, {allow: {}, otherwise: {ask: {shell: echo}}}]
    - [ok, delegate, all-asks, {allow: {}, otherwise: ask}]
    - [as, no-shell]
    - [unreadable, sh, echo a > $OUT]
    - [as, some-shell]
    - [needs_approval, sh, echo a > $OUT]
    - [ok, refine, {allow: {read: "**"}}]
    - [unreadable, sh, echo a > $OUT]
    - [as, asks]
    - [needs_approval, sh, echo a > $OUT]
    - [as, else-asks]
    - [needs_approval, sh, echo a > $OUT]
    - [as, all-asks]
    - [needs_approval, sh, echo a > $OUT]

unreadable-lines:
  plan: {tools: {bash: {shell: command}}, allow: {shell: echo}, deny: {shell: git}}
  script:
    - [unreadable, sh, git status && echo a > $OUT]
