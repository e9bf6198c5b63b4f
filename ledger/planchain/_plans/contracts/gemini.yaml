# Gemini CLI's built-in tools. Those that are not here are judged as calls. Among them are web_fetch, whose URLs
# stand in free text, and read_many_files, which takes globs: no contract could say what they reach.
tools:
  run_shell_command: {shell: command, directory: dir_path}
  read_file: {read: file_path}
  list_directory: {read: dir_path}
  glob: {read: {arg: dir_path, default: "."}}
  grep_search: {read: {arg: dir_path, recursive: true, default: ".", filter: gemini}}
  replace: {write: file_path}
  write_file: {write: file_path}
  ask_user: {harmless: true}
  complete_task: {harmless: true}
  enter_plan_mode: {harmless: true}
  exit_plan_mode: {harmless: true}
  get_internal_docs: {harmless: true}
  list_background_processes: {harmless: true}
  list_mcp_resources: {harmless: true}
  read_background_output: {harmless: true}
  tracker_add_dependency: {harmless: true}
  tracker_create_task: {harmless: true}
  tracker_get_task: {harmless: true}
  tracker_list_tasks: {harmless: true}
  tracker_update_task: {harmless: true}
  tracker_visualize: {harmless: true}
  update_topic: {harmless: true}
  write_todos: {harmless: true}
