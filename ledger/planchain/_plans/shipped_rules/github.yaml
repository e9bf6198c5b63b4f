allow:
  shell:
    - gh {pr,issue,run,release,workflow,repo} {list,view}
    - gh {pr,issue,run} {status,diff,checks,watch}
    - gh {api,search}
    - exact: gh auth status
ask:
  shell:
    - gh {pr,issue} {create,edit,comment,review,ready,merge,close,reopen,delete}
    - gh {release,repo,gist,label} {create,edit,delete,upload,fork,archive}
    - gh {workflow,run,secret,variable} {run,rerun,cancel,enable,disable,set,delete}
    - gh api {--method,--field,--raw-field,--input,--hostname,*://*}
