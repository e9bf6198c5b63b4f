# Packages, images and deployments of every stack, since a project may come to use any.
ask:
  shell:
    - "{make,just,task,turbo,nx} {deploy,publish,release,apply,destroy,push,docker-push}*"
    - "{./,./scripts/,scripts/,./bin/,bin/,}{deploy,publish,release}{.sh,.py,.js,.mjs,.ts}"
    - "{twine,uv,poetry,hatch,pdm,flit,maturin} {upload,publish}"
    - "{npm,pnpm,yarn,bun} {publish,unpublish,deprecate}"
    - "{npm,pnpm,yarn,bun} run {deploy,publish,release}*"
    - "{pnpm,yarn,bun} {npm,changeset,lerna} publish"
    - "{pnpm,yarn,bun} {vercel,netlify,wrangler,firebase,semantic-release}"
    - "{changeset,lerna,deno,jsr,vsce} publish"
    - "{semantic-release,release-it,gh-pages}"
    - cargo {publish,yank,owner,release}
    - goreleaser release
    - "{mvn,./mvnw,gradle,./gradlew} {deploy,publish*}"
    - "{docker,podman,gem} push"
    - glab {mr,issue,release} {create,merge,close,note,delete}
    - rsync *{:}*
    - mkdocs gh-deploy
    - "{vercel,netlify,wrangler,firebase,gcloud,az,fly,flyctl,heroku,pulumi,ansible-playbook}"
    - "{cdk,sam,serverless,sls,skaffold} {deploy,destroy,delete,remove,run}"
    - "{terraform,tofu,terragrunt} {apply,destroy}"
    - "{terraform,tofu} -chdir=* {apply,destroy}"   # so that these too run outside once approved
    - kubectl {apply,create,delete,edit,patch,replace,scale,set,label,annotate,expose,run,autoscale}
    - kubectl rollout {restart,undo,pause,resume}
    - helm {install,upgrade,uninstall,rollback,push}
    - helmfile {apply,sync,destroy}
    - argocd app {sync,rollback,delete}
    - aws s3 {cp,mv,rm,sync,mb,rb}
    - aws * {deploy,{create,delete,put,update,modify,start,stop,terminate}-*}
    # Migrations that lose data, or that are meant for production.
    - alembic downgrade
    - prisma migrate {reset,deploy}
