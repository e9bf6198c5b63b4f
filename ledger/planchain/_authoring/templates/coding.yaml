# A plan for a coding agent. Everyday work in the workspace goes ahead, what is hard to undo is refused or asks,
# and anything else asks. After a change, run `planchain test` and `planchain lint` on this file.
#
# Any command may run in the sandbox. There it has no credentials, and reaches only the files and hosts below.  #: sandbox
# No sandbox started where this was written, so tests, builds and interpreters run whatever the agent has written.  #: outside
# Once one starts, `planchain init --template coding` writes a plan that confines them.  #: outside
goal: Work on the code in this repository
expires: 24h
use: [claude-code, codex, gemini]
otherwise: ask    # what is not listed here asks, instead of being refused
unreadable: ask   # and so does a line that cannot be worked out, such as a loop, unless it runs in a sandbox

# The agent reads freely. Before it changes a file in the workspace it declares which, and going beyond that asks.
task:
  covers: {write: "**"}

allow:
  # The workspace, scratch files, and where the runtimes keep their plans, notes, long outputs and skills.
  read:
    - "**"
    - "/{,private/}tmp/**"
    - "~/.claude/{plans,projects/*/memory,projects/*/*/tool-results}/**"
    - "~/.gemini/tmp/*/*/plans/**"
    - "~/.{claude,codex,gemini,agents}/skills/**"
    - "~/.cargo/registry/src/**"  #: rust
    - "~/go/pkg/mod/**"  #: go
  write: ["**", "/{,private/}tmp/**", "~/.claude/{plans,projects/*/memory}/**", "~/.gemini/tmp/*/*/plans/**"]
  fetch:
    - developer.mozilla.org
    - docs.python.org  #: python
    - nodejs.org  #: node
    - docs.rs  #: rust
    - doc.rust-lang.org  #: rust
    - pkg.go.dev  #: go
    - docs.docker.com  #: docker
    - developer.hashicorp.com  #: terraform
    - kubernetes.io  #: kubernetes
    # Packages.  #: sandbox python,node,rust,go,terraform
    - pypi.org  #: sandbox python
    - files.pythonhosted.org  #: sandbox python
    - registry.npmjs.org  #: sandbox node
    - registry.yarnpkg.com  #: sandbox node
    - "*.crates.io"  #: sandbox rust
    - proxy.golang.org  #: sandbox go
    - sum.golang.org  #: sandbox go
    - registry.terraform.io  #: sandbox terraform
    - releases.hashicorp.com  #: sandbox terraform
    # Your development server.
    - http://localhost:8000  #: python
    - http://127.0.0.1:8000  #: python
    - http://localhost:3000  #: node
    - http://localhost:5173  #: node
    - http://localhost:8080
  shell:
    - confined: "*"  #: sandbox
    # A line with only the commands below runs outside the sandbox, with your credentials.  #: sandbox
    # Looking around, and changing files. The files that these use are judged too.
    - "{cd,pwd,ls,tree,stat,file,du,which,echo,printf,date,sleep,test,[,true,false,basename,dirname,realpath}"
    - "{cat,head,tail,nl,wc,grep,rg,find,sed,sort,uniq,cut,tr,diff,jq}"
    - "{mkdir,rmdir,touch,chmod,cp,mv,rm,ln,tee}"
    - "{curl,wget,ps}"  #: outside
    # What these run is judged too.
    - "{timeout,time,xargs}"
    - "{bash,sh} {-c,-lc}"
    - git {status,diff,log,show,blame,grep,ls-files,rev-parse,describe,shortlog,merge-base,fetch,pull}
    - git {add,commit,branch,switch,checkout,restore,reset,stash,mv,rm,merge,cherry-pick}
    - exact: [git remote, git remote -v, gh auth status, git ls-remote, git ls-remote origin]
    # These only look.
    - gh {pr,issue,run,release,workflow,repo} {list,view}
    - gh {pr,issue,run} {status,diff,checks,watch}
    - gh {api,search}
    - docker {ps,images,logs,version,info}  #: docker
    - docker compose {ps,logs,ls,images,top}  #: docker
    - docker-compose {ps,logs}  #: docker
    - kubectl {get,describe,diff,logs,events,top,explain,version,api-resources,cluster-info}  #: kubernetes
    - kubectl {config,rollout,auth} {current-context,get-contexts,status,history,can-i}  #: kubernetes
    - helm {list,status,history}  #: kubernetes
    - aws sts get-caller-identity  #: terraform
    - aws s3 ls  #: terraform
    # Running, building and testing. Only the files that these are given are judged.  #: outside
    - "{,.venv/bin/}{python,python3,pytest,ruff,mypy,black,pylint,flake8,sphinx-build}"  #: outside python
    - pip {list,show,freeze}  #: outside python
    - "{uv,poetry} run {python,pytest,ruff,mypy}"  #: outside python
    - source .venv/bin/activate  #: outside python
    - ./manage.py  #: outside python
    - "{node,tsc,eslint,prettier}"  #: outside node
    - "{npm,pnpm,yarn} {test,run,ls,view,lint,build,typecheck,--version}"  #: outside node
    - npx {tsc,eslint,prettier,jest,vitest}  #: outside node
    - cargo {build,check,test,run,clippy,fmt}  #: outside rust
    - go {build,test,run,vet,fmt}  #: outside go
    - terraform {fmt,validate,version}  #: outside terraform
    - tflint  #: outside terraform
    - helm {lint,template}  #: outside kubernetes
    - "{kustomize,kubectl} {build,kustomize}"  #: outside kubernetes
    - make  #: outside
    - "./{gradlew,mvnw,tests/*}"  #: outside
  call:
    "{Agent,Task,spawn_agent,collaborationspawn_agent,invoke_agent}": any   # a sub-agent is bound by this plan too
    "{Skill,activate_skill}": any
    "{WebSearch,google_web_search}": any

ask:
  # These run with your rights later, out of this plan's sight.
  write: ["**/.git/**", ".github/workflows/**", ".gitlab-ci.yml", "**/.envrc", ".mcp.json",
          ".{claude,codex,gemini}/{agents,commands,hooks,rules,skills}/**"]
  # A rule holds however the command is spelt.
  shell:
    # Throwing work away.
    - git reset {--hard,--merge}
    - git restore --worktree   # which is its default
    - git checkout {--,--force,-B}   # `--` stands for any file
    - git switch {--force,--force-create}
    - git stash {drop,clear}
    - git {branch,rm,mv,fetch,pull,tag,worktree} --force
    - git {merge,cherry-pick,rebase} {--abort,--skip}
    - git {filter-branch,filter-repo,update-ref,prune}
    - git reflog {expire,delete}
    # These then run in the sandbox, which spares the files that may not be written.  #: sandbox
    - confined: [git clean --force, git restore --worktree, git reset --hard, git checkout --]  #: sandbox
    - alembic downgrade  #: python
    - prisma migrate {reset,deploy}  #: node
    # Publishing and deploying. Once you approve, these run with your credentials.
    - git push
    - gh {pr,issue} {create,edit,comment,review,ready,merge,close,reopen,delete}
    - gh {release,repo,gist,label} {create,edit,delete,upload,fork,archive}
    - gh {workflow,run,secret,variable} {run,rerun,cancel,enable,disable,set,delete}
    - gh api {--method,--field,--raw-field,--input,--hostname,*://*}
    - make {deploy,publish,release,apply,destroy}*
    - "{./,./scripts/,scripts/,}{deploy,publish,release}.sh"
    - "{twine,uv,poetry,hatch,pdm,flit} {upload,publish}"  #: python
    - "{npm,pnpm,yarn,bun} {publish,unpublish,deprecate}"  #: node
    - "{npm,pnpm,yarn,bun} run {deploy,publish,release}*"  #: node
    - "{vercel,netlify,wrangler,firebase,semantic-release}"  #: node
    - cargo {publish,yank,owner}  #: rust
    - goreleaser release  #: go
    - "{terraform,tofu} {plan,apply,destroy,import,refresh,taint,untaint,force-unlock,state,output}"  #: terraform
    - kubectl {apply,create,delete,edit,patch,replace,scale,set,label,annotate,expose,run,exec,cp,debug}  #: kubernetes
    - kubectl {drain,cordon,uncordon,taint,autoscale,port-forward}  #: kubernetes
    - kubectl {rollout,config} {restart,undo,pause,resume,use-context,set-context}  #: kubernetes
    - kubectl get secret  #: kubernetes
    - helm {install,upgrade,uninstall,rollback,push,get}  #: kubernetes
    - aws s3 {cp,mv,rm,sync,mb,rb}  #: terraform,kubernetes
    - aws * {create,delete,put,update,modify,start,stop,terminate}-*  #: terraform,kubernetes
    - "{gcloud,az,fly,flyctl,heroku,pulumi}"
    # A container can reach anything on this machine.  #: docker
    - docker {build,run,exec,start,stop,restart,kill,rm,rmi,pull,push,tag,cp,inspect,login}  #: docker
    - docker {system,volume,image,container,network} {prune,rm}  #: docker
    - docker compose {up,down,build,run,exec,start,stop,restart,kill,rm,pull,push,config}  #: docker
    - docker-compose {up,down,build,run,exec,restart}  #: docker
    # Reaching other hosts.
    - "{ssh,scp}"
    - git {fetch,pull} {*://*,*@*:*}
    - pip install   # also inside `python -m` or `uv run`  #: outside python
  call:
    Agent: {isolation: remote}   # it would run elsewhere, out of this plan's sight

deny:
  read: &secrets
    - "**/.env{,.*}"
    - "**/*.{key,pem,p12,pfx,jks,keystore,crt,cer}"
    - "**/id_{rsa,dsa,ecdsa,ed25519}"
    - "**/*.tfstate{,.*}"
    - "**/{*secret*,terraform,*.auto}.tfvars{,.json}"
    - "**/.{netrc,npmrc,pypirc,git-credentials}"
    - "!**/.env{,.*}.{example,sample,template}"
    - "!**/{node_modules,site-packages}/**"   # packages ship certificates and test keys
    - "~/.{ssh,aws,gnupg,kube}/**"
    - "~/.{netrc,npmrc,pypirc,git-credentials}"
  write: *secrets
  shell:
    - sudo
    - git push --force

steps:
  web:
    fetch: ["*", "http://*"]
    shell: ["gh {pr,issue,release,repo} view", "gh {api,search}"]
    call: [WebSearch, google_web_search, web_fetch]
  # Later conversations obey these files, so a web page must not get its words into them unseen.
  instructions:
    write: ["**/{CLAUDE,CLAUDE.local,AGENTS,AGENTS.override,GEMINI}.md", "~/.claude/projects/*/memory/**"]
    until: web
    otherwise: ask

budget: {calls: 10000}

tests:
  - {deny: Edit, args: {file_path: src/app.py}, code: no_task}
  - given: &task {task: {goal: Fix the parser, allow: {write: [src/app.py, AGENTS.md]}}}
    allow: Edit
    args: {file_path: src/app.py}
  - {given: *task, ask: Edit, args: {file_path: src/auth.py}}
  - {given: *task, allow: Edit, args: {file_path: AGENTS.md}}
  - {given: [*task, {call: WebSearch, args: {query: parsers}}], ask: Edit, args: {file_path: AGENTS.md}}
  - {allow: Bash, args: {command: "git status && git diff | head -50"}}
  - {allow: Bash, args: {command: "python -m pytest -q 2>&1 | tail -20"}}  #: python
  - {allow: Bash, args: {command: "git add -A && git commit -m 'Fix the parser'"}}
  - {ask: Bash, args: {command: git push origin main}}
  - {given: &anywhere {task: {goal: Anything, allow: {write: "**"}}}, ask: Bash, args: {command: git restore src}}
  - {allow: Bash, args: {command: 'for name in *.md; do wc -l "$name"; done'}}  #: sandbox
  - {ask: Bash, args: {command: pip install requests}}  #: outside python
  - {given: *anywhere, ask: Write, args: {file_path: .git/hooks/pre-commit}}
  - {given: *anywhere, ask: Write, args: {file_path: .mcp.json}}
  - {ask: Write, args: {file_path: /etc/hosts}}
  - {deny: Bash, args: {command: git push --force}}
  - {deny: Bash, args: {command: git push origin +main}}
  - {deny: Read, args: {file_path: .env}}
  - {deny: Bash, args: {command: diff .env .env.example}}
