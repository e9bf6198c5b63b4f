# `git stash` has no grant here: it rewrites files that it does not name, so it belongs in the sandbox.
allow:
  shell:
    - git {status,diff,log,show,blame,grep,ls-files,rev-parse,describe,shortlog,merge-base,fetch,pull}
    - git {add,commit,branch,switch,checkout,restore,reset,mv,rm,merge,cherry-pick}
    - exact: [git remote, git remote -v, git ls-remote, git ls-remote origin]
ask:
  shell:
    - git push
    - git {fetch,pull} {*://*,*@*:*}
    # Throwing work away.
    - git reset {--hard,--merge}
    - git restore --worktree   # which is its default
    - git checkout {--,--force,-B}   # `--` stands for any file
    - git switch {--force,--force-create}
    - git stash {drop,clear}
    - git {branch,rm,mv,fetch,pull,tag,worktree} --force
    - git {merge,cherry-pick,rebase} {--abort,--skip}
    - git {filter-branch,filter-repo,update-ref,prune}
    - git read-tree -u
    - git checkout-index -f
    - git reflog {expire,delete}
