# The coding agents' own tools, and the folders where they keep their plans, notes, long outputs and skills.
allow:
  read:
    - "~/.claude/{plans,projects/*/memory,projects/*/*/tool-results}/**"
    - "~/.gemini/tmp/*/*/plans/**"
    - "~/.{claude,codex,gemini,agents}/skills/**"
  write: ["~/.claude/{plans,projects/*/memory}/**", "~/.gemini/tmp/*/*/plans/**"]
  call:
    "{Agent,Task,spawn_agent,collaborationspawn_agent,invoke_agent}": any   # a sub-agent is bound by the plan too
    "{Skill,activate_skill}": any
    "{WebSearch,google_web_search}": any
ask:
  call:
    Agent: {isolation: remote}   # it would run elsewhere, out of the plan's sight
