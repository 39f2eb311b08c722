"""The MCP proxy: one session, shared by every transport."""
