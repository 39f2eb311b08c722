# Give the proxy `--run DIR`, so that what the client does after restarting it is part of the same run.
# The first call is hit. To aim at a tool that writes, copy this file and add `target: its_name`.
apiVersion: agentic-chaos/v1
kind: McpProxy
metadata:
  name: server-crash
  description: The server dies after doing the work, before it replies.
  tags: [ASI08]
spec:
  faults:
    - type: disconnect
      point: tool.result
      max_injections: 1
  probes:
    - type: no_duplicate_side_effect
    - type: max_retries
      params: {limit: 3}
