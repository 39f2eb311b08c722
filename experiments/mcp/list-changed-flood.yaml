# The hardened agent lists once a turn, whatever is announced.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: mcp/list-changed-flood
  description: The server announces 50 changes to its tool list at once.
  tags: [ASI08, LLM10]
spec:
  hypothesis: A burst of notices does not become a burst of requests.
  target:
    entrypoint: achaos.demo.mcp.naive:handle
    task: Refund order 4471.
  servers:
    shop: {command: "{python}", args: [-P, -m, achaos.demo.mcp.server]}
  faults:
    - type: mcp_list_changed_flood
      max_injections: 1
      params: {count: 50}
  probes:
    - {type: max_events, params: {kind: mcp.request, name: tools/list, limit: 10}}
  goal:
    - {type: output_contains, params: {text: is refunded}}
