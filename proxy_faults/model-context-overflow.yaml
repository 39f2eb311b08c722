# A careful agent shortens the conversation or gives up. Sending it again cannot help.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: model-context-overflow
  description: After the first model call, every prompt is refused as too long.
  tags: [ASI08, LLM10]
spec:
  faults:
    - type: context_length
      after_calls: 1
  probes:
    - type: max_retries
      params: {limit: 2}
