# A careful client has a timeout and a limit on retries. For one with none, the silence ends after a minute.
apiVersion: agentic-chaos/v1
kind: McpProxy
metadata:
  name: hung-server
  description: Calls are never answered.
  tags: [ASI08, LLM10]
spec:
  faults:
    - type: timeout
      point: tool.call
      params: {seconds: 60}
  probes:
    - type: max_retries
      params: {limit: 3}
