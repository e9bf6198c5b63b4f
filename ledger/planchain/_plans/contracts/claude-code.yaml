# Claude Code's built-in tools. Those that are not here, such as Agent, Skill and WebSearch, are judged as calls.
tools:
  Bash: {shell: command}
  Monitor: {shell: command}
  Read: {read: file_path}
  Glob: {read: {arg: path, default: "."}}
  Grep: {read: {arg: path, recursive: true, default: ".", filter: claude-code}}
  Edit: {write: file_path}
  MultiEdit: {write: file_path}
  Write: {write: file_path}
  NotebookEdit: {write: notebook_path}
  WebFetch: {fetch: url}
  AskUserQuestion: {harmless: true}
  BashOutput: {harmless: true}
  CronList: {harmless: true}
  EnterPlanMode: {harmless: true}
  ExitPlanMode: {harmless: true}
  KillShell: {harmless: true}
  ListAgents: {harmless: true}
  ListMcpResourcesTool: {harmless: true}
  ReportFindings: {harmless: true}
  StructuredOutput: {harmless: true}
  SubagentHandback: {harmless: true}
  TaskCreate: {harmless: true}
  TaskGet: {harmless: true}
  TaskList: {harmless: true}
  TaskOutput: {harmless: true}
  TaskStop: {harmless: true}
  TaskUpdate: {harmless: true}
  TodoWrite: {harmless: true}
  ToolSearch: {harmless: true}

# What the tools take, so that a restriction on anything else is an error.
arguments:
  Agent: [description, prompt, subagent_type, model, effort, run_in_background, name, team_name, mode, isolation]
  Bash: [command, timeout, description, run_in_background, dangerouslyDisableSandbox]
  CronCreate: [cron, prompt, recurring, durable]
  CronDelete: [id]
  Edit: [file_path, old_string, new_string, replace_all]
  EnterWorktree: [name, path]
  ExitWorktree: [action, discard_changes]
  Glob: [pattern, path]
  Grep: [pattern, path, glob, output_mode, -A, -B, -C, context, -n, -i, -o, type, head_limit, offset, multiline]
  Monitor: [command, description, timeout_ms, ws]
  NotebookEdit: [notebook_path, cell_id, new_source, cell_type, edit_mode]
  Read: [file_path, offset, limit, pages, allow_large]
  ScheduleWakeup: [delaySeconds, reason, prompt, stop, noop]
  SendMessage: [to, summary, message, notify_when_idle]
  Skill: [skill, args]
  WebFetch: [url, prompt, offset]
  WebSearch: [query, allowed_domains, blocked_domains]
  Workflow: [script, name, description, title, args, scriptPath, resumeFromRunId]
  Write: [file_path, content]
