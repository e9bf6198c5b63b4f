goal: Work on the project
tools:
  bash: {shell: command}
  edit: {write: path}
  remember: {stores: key}
  recall: {loads: key}
allow:
  read: "**"
  write: "**"
  shell: [{confined: "*"}, git fetch]
  call: [browse, publish, remember, recall]
ask:
  shell: [git push]
deny:
  read: ["**/.env*", "!**/.env.example"]
task:
  covers: {write: "**"}
steps:
  web: {call: [browse]}
  outward: {call: [publish], until: web}
tests:
  - {deny: bash, args: {command: cat .env}}
