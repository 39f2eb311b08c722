"""The same assistant, with the shop behind an MCP server. It reaches it through the proxy in MCP_CONFIG."""
