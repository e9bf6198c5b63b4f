# Codex's built-in tools, by the names that its hooks give them: a namespace is joined to the name with nothing between.
# Those that are not here, such as the ones that start a sub-agent, are judged as calls.
tools:
  Bash: {shell: command}
  apply_patch: {patch: command}
  view_image: {read: path}
  clockcurr_time: {harmless: true}
  clocksleep: {harmless: true}
  create_goal: {harmless: true}
  get_goal: {harmless: true}
  list_agent_models: {harmless: true}
  list_mcp_resource_templates: {harmless: true}
  list_mcp_resources: {harmless: true}
  request_user_input: {harmless: true}
  request_user_input_async: {harmless: true}
  send_message_to_user_async: {harmless: true}
  tool_search: {harmless: true}
  update_goal: {harmless: true}
  update_plan: {harmless: true}
  # Talking to its own sub-agents, whose calls are judged in their turn.
  collaborationfollowup_task: {harmless: true}
  collaborationinterrupt_agent: {harmless: true}
  collaborationlist_agents: {harmless: true}
  collaborationsend_message: {harmless: true}
  collaborationwait_agent: {harmless: true}
  multi_agent_v1close_agent: {harmless: true}
  multi_agent_v1resume_agent: {harmless: true}
  multi_agent_v1send_input: {harmless: true}
  multi_agent_v1wait_agent: {harmless: true}

# What the hooks are given, so that a restriction on anything else is an error.
arguments:
  Bash: [command]
  apply_patch: [command]
