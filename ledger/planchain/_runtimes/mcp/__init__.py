"""A gateway that holds an MCP server to a plan. `connection` does the protocol; `stdio` and `http` only carry it."""
