allow:
  shell:
    - aws sts get-caller-identity
    - aws s3 ls
ask:
  shell:
    # These run the project's providers with credentials, or show the secrets in its state.
    - "{terraform,tofu,terragrunt} {plan,import,refresh,taint,untaint,force-unlock,state,output}"
    - "{terraform,tofu} -chdir=* {plan,import,refresh,state,output}"   # so that these too run outside once approved
    - "{terraform,tofu} workspace delete"
