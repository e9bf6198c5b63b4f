"""What every runtime does around a call, and the two that are processes: coding agents' hooks and the MCP gateway."""
