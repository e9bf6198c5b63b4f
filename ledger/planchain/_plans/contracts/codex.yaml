# Codex's built-in tools, by the names that its hooks give them. Others, such as spawn_agent, are judged as calls.
tools:
  Bash: {shell: command}
  apply_patch: {patch: command}
  view_image: {read: path}
  close_agent: {harmless: true}
  list_mcp_resource_templates: {harmless: true}
  list_mcp_resources: {harmless: true}
  request_user_input: {harmless: true}
  update_plan: {harmless: true}
  wait_agent: {harmless: true}
