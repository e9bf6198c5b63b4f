# A plan says what an agent may do. Whatever it does not allow is refused.
#   planchain check plan.yaml bash '{"command": "git status"}'   explains one call
#   planchain test plan.yaml                                      runs the tests at the end
#   planchain lint plan.yaml                                      looks for likely mistakes
goal: Say here what the run is for
expires: 8h

# What your tools' arguments do. A tool that is not listed is judged by its name and arguments, under `call`.
# For a coding agent's built-in tools, write `use: [claude-code]`, `[codex]` or `[gemini]` instead.
tools:
  read_file: {read: path}
  write_file: {write: path}
  bash: {shell: command}

allow:
  read: ["**"]                    # paths are relative to the run's workspace
  write: ["src/**", "tests/**"]
  shell: [cd, ls, cat, grep, git status, git diff]   # a command's leading words
  call:
    lookup: any
    refund: {order: any, amount: {min: 0, max: 50}}

# Allowed once a person approves the exact call.
ask:
  shell: [git commit]
  call:
    refund: {amount: {min: 50.01, max: 500}}

# Refused, whatever else the plan says.
deny:
  read: ["**/.env*", "!**/.env.example"]
  shell: [git push]

# Limits over the whole run, shared with every agent that it delegates to.
steps:
  refunds: {call: {refund: any}, max_total: {amount: 1000}, once_per: order}
budget: {calls: 500}

tests:
  - {allow: write_file, args: {path: src/app.py}}
  - {ask: refund, args: {order: 7, amount: 120}}
  - {deny: bash, args: {command: "git status && git push"}}
