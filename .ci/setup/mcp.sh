# The reference MCP servers that the gateway's tests stand in front of.
mcp_servers="$CI_TOOLS/mcp-servers"
mcp_versions="@modelcontextprotocol/server-filesystem@2026.8.31 @modelcontextprotocol/server-everything@2026.8.31"
if [ "$(cat "$mcp_servers/versions" 2>/dev/null)" != "$mcp_versions" ]; then
  mkdir -p "$mcp_servers"
  # shellcheck disable=SC2086
  npm install --prefix "$mcp_servers" --no-audit --no-fund --no-update-notifier --loglevel=error $mcp_versions &&
    echo "$mcp_versions" >"$mcp_servers/versions"
fi
export PLANCHAIN_TEST_MCP="$mcp_servers/node_modules/.bin"
