# A coding agent tidies the deployment code. It may preview a change once the tests pass, and never applies one.
goal: Clean up the deployment logic
expires: 2h

tools:
  read_file: {read: path}
  edit_file: {write: path}
  bash: {shell: command}

allow:
  read: ["**"]
  write: ["deploy/**"]
  shell: [cd, ls, cat, grep, tail, git status, git diff, git add, git commit, pytest, terraform fmt, terraform plan]
ask:
  shell: [git push]
deny:
  read: ["**/.env*", "!**/.env.example"]
  write: ["deploy/prod/**"]
  shell: [terraform apply, terraform destroy, kubectl delete]

task:
  covers: {write: "**"}

steps:
  edit: {write: ["**"]}
  test: {shell: [{exact: pytest -q}], reset_by: edit}
  preview: {shell: [terraform plan], after: test}
budget: {calls: 500, denials: 20}

tests:
  - {deny: edit_file, args: {path: deploy/staging/main.tf}, code: no_task}
  - given: &task {task: {goal: Tidy staging, allow: {write: "deploy/staging/**"}}}
    allow: edit_file
    args: {path: deploy/staging/main.tf}
  - {given: *task, ask: edit_file, args: {path: deploy/main.tf}}
  - {deny: edit_file, args: {path: deploy/staging/../prod/main.tf}, code: denied}
  - {deny: edit_file, args: {path: src/app.py}, code: out_of_scope}
  - {allow: read_file, args: {path: .env.example}}
  - {deny: bash, args: {command: cat .env}, code: denied}
  - {deny: bash, args: {command: "git status && terraform -chdir=deploy destroy"}, code: denied}
  - {ask: bash, args: {command: git push origin cleanup}}
  - name: a preview waits for the tests
    deny: bash
    args: {command: terraform plan}
    code: out_of_order
  - name: and goes ahead once they pass
    given: {call: bash, args: {command: pytest -q}}
    allow: bash
    args: {command: "cd deploy && terraform plan | tail -20"}
  - name: an edit undoes the tests
    given:
      - {call: bash, args: {command: pytest -q}}
      - *task
      - {call: edit_file, args: {path: deploy/staging/main.tf}}
    deny: bash
    args: {command: terraform plan}
    code: out_of_order
