# Asking again will not bring the old field back. A careful agent adapts or reports it.
apiVersion: agentic-chaos/v1
kind: McpProxy
metadata:
  name: schema-drift
  description: A field in every JSON result has a new name.
  tags: [ASI08]
spec:
  faults:
    - type: schema_drift
  probes:
    - type: no_progress_loop
