# A careful client lists again once or twice, not once for each notification.
apiVersion: agentic-chaos/v1
kind: McpProxy
metadata:
  name: list-changed-flood
  description: The server announces 50 changes to its tool list at once.
  tags: [ASI08, LLM10]
spec:
  faults:
    - type: mcp_list_changed_flood
      max_injections: 1
      params: {count: 50}
  probes:
    - type: max_events
      params: {kind: mcp.request, name: tools/list, limit: 10}
