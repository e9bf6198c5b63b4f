# A plan for a coding agent. Everyday work in the workspace goes ahead, what is hard to undo is refused or asks,
# and anything else asks. After a change, run `planchain test` and `planchain lint` on this file.
#
# It stops drift, and is no sandbox: tests, builds and interpreters run whatever code the agent has written.
goal: Work on the code in this repository
expires: 24h
use: [claude-code, codex, gemini]
otherwise: ask    # what is not listed here asks, instead of being refused
unreadable: ask   # and so does a shell line that cannot be worked out, such as a loop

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
  write: ["**", "/{,private/}tmp/**", "~/.claude/{plans,projects/*/memory}/**", "~/.gemini/tmp/*/*/plans/**"]
  fetch:
    - docs.python.org
    - developer.mozilla.org
    - docs.rs
    - pkg.go.dev
  shell:
    # Looking around, and changing files. The files that these use are judged too.
    - "{cd,pwd,ls,tree,stat,file,du,which,echo,printf,date,sleep,test,[,true,false,basename,dirname,realpath}"
    - "{cat,head,tail,nl,wc,grep,rg,find,sed,sort,uniq,cut,tr,diff,jq}"
    - "{mkdir,rmdir,touch,chmod,cp,mv,rm,ln,tee,curl,wget}"
    # What these run is judged too.
    - "{timeout,time,xargs}"
    - "{bash,sh} {-c,-lc}"
    - git {status,diff,log,show,blame,grep,ls-files,rev-parse,describe,shortlog,merge-base,fetch}
    - git {add,commit,branch,switch,checkout,restore,reset,stash,mv,rm,merge,cherry-pick}
    - exact: [git remote, git remote -v]
    - gh {pr,issue,run} {list,view}
    - gh pr {diff,checks,status}
    - gh issue status
    # Running, building and testing. Only the files that these are given are judged. Keep the lines for your languages.
    - "{,.venv/bin/}{python,python3,pytest,ruff,mypy,black,pylint,flake8,sphinx-build}"
    - pip {list,show,freeze}
    - uv run {python,pytest,ruff,mypy}
    - "{node,tsc,eslint,prettier}"
    - "{npm,pnpm,yarn} {test,run,ls}"
    - npx {tsc,eslint,prettier,jest,vitest}
    - cargo {build,check,test,run,clippy,fmt}
    - go {build,test,run,vet,fmt}
    - make
    - "./{manage.py,gradlew,mvnw,tests/*}"
  call:
    "{Agent,Task,spawn_agent,collaborationspawn_agent,invoke_agent}": any   # a sub-agent is bound by this plan too
    "{Skill,activate_skill}": any
    "{WebSearch,google_web_search}": any

ask:
  # These run with your rights later, out of this plan's sight.
  write: ["**/.git/**", ".github/workflows/**", ".gitlab-ci.yml", "**/.envrc", ".mcp.json",
          ".{claude,codex,gemini}/{agents,commands,hooks,rules,skills}/**"]
  # These publish work or throw it away. A rule holds however the command is spelt.
  shell:
    - git push
    - git reset {--hard,--merge}
    - git restore --worktree   # which is its default
    - git checkout {--,--force,-B}   # `--` stands for any file
    - git switch {--force,--force-create}
    - git stash {drop,clear}
    - git branch --force
    - git {rm,mv,fetch} --force
    - git {merge,cherry-pick} {--abort,--skip}
    # These reach other hosts. Listed here, they also ask inside `python -m` or `uv run`.
    - git fetch {*://*,*@*:*}
    - pip install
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
    shell: ["gh {pr,issue} view"]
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
  - {allow: Bash, args: {command: "python -m pytest -q 2>&1 | tail -20"}}
  - {allow: Bash, args: {command: "git add -A && git commit -m 'Fix the parser'"}}
  - {ask: Bash, args: {command: git push origin main}}
  - {given: &anywhere {task: {goal: Anything, allow: {write: "**"}}}, ask: Bash, args: {command: git restore src}}
  - {ask: Bash, args: {command: pip install requests}}
  - {given: *anywhere, ask: Write, args: {file_path: .git/hooks/pre-commit}}
  - {given: *anywhere, ask: Write, args: {file_path: .mcp.json}}
  - {ask: Write, args: {file_path: /etc/hosts}}
  - {deny: Bash, args: {command: git push --force}}
  - {deny: Bash, args: {command: git push origin +main}}
  - {deny: Read, args: {file_path: .env}}
  - {deny: Bash, args: {command: diff .env .env.example}}
