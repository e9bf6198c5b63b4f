# Gemini CLI's built-in tools. Those that are not here are judged as calls. Among them are web_fetch, whose URLs
# stand in free text, and read_many_files, which plans may allow by name. The coding template gives that a contract.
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

# What the tools take, so that a restriction on anything else is an error.
arguments:
  activate_skill: [name]
  glob: [pattern, dir_path, case_sensitive, respect_git_ignore, respect_gemini_ignore]
  google_web_search: [query]
  grep_search: [pattern, dir_path, include_pattern, exclude_pattern, names_only, case_sensitive, fixed_strings, context,
                before, after, no_ignore, max_matches_per_file, total_max_matches]
  invoke_agent: [agent_name, prompt, wait_for_previous]
  list_directory: [dir_path, ignore, file_filtering_options]
  read_file: [file_path, start_line, end_line]
  replace: [file_path, instruction, old_string, new_string, allow_multiple]
  run_shell_command: [command, description, dir_path, is_background, delay_ms, additional_permissions]
  web_fetch: [prompt, url]
  write_file: [file_path, content]
