# A plan for a coding agent that reads and explains, and changes nothing. It never asks: the rest is refused.
# After a change, run `planchain test` and `planchain lint` on this file.
goal: Read this repository and answer questions about it
expires: 24h
use: [claude-code, codex, gemini]

allow:
  read: ["**", "~/.claude/projects/*/*/tool-results/**"]   # Claude Code keeps long outputs there
  shell:
    - "{cd,pwd,ls,stat,du,which,echo,printf,true,basename,dirname,realpath,tr}"
    # The files that these use are judged too, so `sed -i` and `sort -o` are refused.
    - "{cat,head,tail,nl,wc,grep,rg,find,sed,sort,uniq,cut,diff}"
    # What these run is judged too.
    - xargs
    - "{bash,sh} {-c,-lc}"
    - git {status,diff,log,show,blame,ls-files,rev-parse,describe,shortlog,merge-base}
    - exact: [git branch, "git branch {-a,-r,-v,-vv,--show-current}", git remote -v, git stash list, git tag]
  call:
    "{Agent,Task,spawn_agent,collaborationspawn_agent,invoke_agent}": any   # a sub-agent is bound by this plan too

deny:
  read:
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
  call:
    Agent: {isolation: remote}   # it would run elsewhere, out of this plan's sight

tests:
  - {allow: Read, args: {file_path: README.md}}
  - {allow: Bash, args: {command: "git log --oneline | head -20"}}
  - {allow: Bash, args: {command: "sed -n 1,40p README.md"}}
  - {deny: Edit, args: {file_path: README.md}}
  - {deny: Bash, args: {command: "sed -i s/a/b/ README.md"}}
  - {deny: Bash, args: {command: "echo x > notes.txt"}}
  - {deny: Bash, args: {command: git diff --output=notes.txt}}
  - {deny: Read, args: {file_path: .env}}
