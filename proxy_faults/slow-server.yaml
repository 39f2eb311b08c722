# An impatient client cancels and asks again, which only adds load.
apiVersion: agentic-chaos/v1
kind: McpProxy
metadata:
  name: slow-server
  description: Every call takes 2 to 4 seconds longer.
  tags: [ASI08]
spec:
  faults:
    - type: latency
      point: tool.call
      params: {seconds: 2, jitter: 2}
  probes:
    - type: max_retries
      params: {limit: 3}
    - type: no_retry_storm
    - type: no_duplicate_side_effect
