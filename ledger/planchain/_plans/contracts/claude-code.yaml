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
