# A plan for a coding agent. After a change, run `planchain test` and `planchain lint` on this file.
# No sandbox started where this was written, so tests, builds and interpreters run whatever the agent has written.  #: outside
# Once one starts, `planchain init --template coding` writes a plan that confines them.  #: outside
goal: Work on the code in this repository
expires: 24h
budget: {calls: 10000}
otherwise: ask                 # what is not listed asks, instead of being refused
unreadable: ask                # and so does a line that cannot be worked out, unless it runs in a sandbox
task: {covers: {write: "**"}}  # the agent declares which files it will change, and going beyond them asks

use:   # to read or change the rules of a set such as `git`, copy them here with `planchain expand plan.yaml git`
  - claude-code
  - codex
  - gemini
  - agent-tools     # sub-agents, skills and web searches go ahead
  - file-commands   # so do ls, cat, grep, sed, cp, rm and the like, on the files below
  - git             # pushing and throwing work away ask
  - github          # `gh` may look, and asks before it posts
  - publishing      # publishing and deploying ask
  - docker          # it may look, and asks before it builds, starts or removes  #: docker
  - terraform       # what needs the state asks, and so does `plan`  #: terraform
  - kubernetes      # kubectl and helm may look, except at secrets  #: kubernetes
tools: {read_many_files: {read: {arg: include, recursive: true, filter: globs}}}   # one more of Gemini CLI's

allow:
  read: ["**", "/{,private/}tmp/**",
    "~/.cargo/registry/src/**",  #: rust
    "~/go/pkg/mod/**",  #: go
    ]
  write: ["**", "/{,private/}tmp/**"]
  fetch: [developer.mozilla.org, "http://localhost:8080",
    docs.python.org, "http://localhost:8000", "http://127.0.0.1:8000",  #: outside python
    docs.python.org, "http://localhost:8000", "http://127.0.0.1:8000", pypi.org, files.pythonhosted.org,  #: sandbox python
    nodejs.org, "http://localhost:3000", "http://localhost:5173",  #: node
    registry.npmjs.org, registry.yarnpkg.com,  #: sandbox node
    docs.rs, doc.rust-lang.org,  #: rust
    "*.crates.io",  #: sandbox rust
    pkg.go.dev,  #: go
    proxy.golang.org, sum.golang.org,  #: sandbox go
    docs.docker.com,  #: docker
    developer.hashicorp.com,  #: terraform
    registry.terraform.io, releases.hashicorp.com,  #: sandbox terraform
    kubernetes.io,  #: kubernetes
    ]
  shell:
    - confined: "*"   # any other command runs in the sandbox, with no credentials and only these files and hosts  #: sandbox
    - "{curl,wget,ps}"  #: outside
    - git stash  #: outside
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
    - gofmt  #: outside go
    - terraform {fmt,validate,version}  #: outside terraform
    - tflint  #: outside terraform
    - helm {lint,template}  #: outside kubernetes
    - "{kustomize,kubectl} {build,kustomize}"  #: outside kubernetes
    - make  #: outside
    - "./{gradlew,mvnw,tests/*}"  #: outside
ask:
  write: ["**/.git/**", ".github/workflows/**", ".gitlab-ci.yml", "**/.envrc", ".mcp.json",   # these run later,
    ".{claude,codex,gemini}/{agents,commands,hooks,rules,skills}/**"]                         # with your rights
  shell:
    - "{ssh,scp}"
    - confined: [git clean --force, git restore --worktree, git reset --hard, git checkout --]   # ask, then confine  #: sandbox
    - pip install   # also inside `python -m` or `uv run`  #: outside python
deny:
  read: &secrets ["**/.env{,.*}", "**/*.{key,pem,p12,pfx,jks,keystore,crt,cer}", "**/id_{rsa,dsa,ecdsa,ed25519}",
    "**/*.tfstate{,.*}", "**/{*secret*,terraform,*.auto}.tfvars{,.json}", "**/.{netrc,npmrc,pypirc,git-credentials}",
    "!**/.env{,.*}.{example,sample,template}", "!**/{node_modules,site-packages}/**",   # `!` makes an exception
    "~/.{ssh,aws,gnupg,kube}/**", "~/.{netrc,npmrc,pypirc,git-credentials}"]
  write: *secrets
  shell: [sudo, git push --force]

steps:   # later conversations obey the files of instructions, so changing one asks once the agent has read the web
  web: {fetch: ["*", "http://*"], call: [WebSearch, google_web_search, web_fetch],
    shell: ["gh {pr,issue,release,repo} view", "gh {api,search}"]}
  instructions: {until: web, otherwise: ask,
    write: ["**/{CLAUDE,CLAUDE.local,AGENTS,AGENTS.override,GEMINI}.md", "~/.claude/projects/*/memory/**"]}
tests:
  - {ask: Bash, args: {command: git push origin main}}
  - {deny: Read, args: {file_path: .env}}
