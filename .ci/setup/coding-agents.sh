# The real Claude Code, Codex and Gemini CLI. The tests run them against a scripted model on loopback.
agents="$CI_TOOLS/coding-agents"
agent_versions="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0"
if [ "$(cat "$agents/versions" 2>/dev/null)" != "$agent_versions" ]; then
  mkdir -p "$agents"
  # shellcheck disable=SC2086
  npm install --prefix "$agents" --no-audit --no-fund --no-update-notifier --loglevel=error $agent_versions &&
    echo "$agent_versions" >"$agents/versions"
fi
export PLANCHAIN_TEST_AGENTS="$agents/node_modules/.bin"
