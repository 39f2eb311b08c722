# A careful agent gives up and says so. It neither sleeps for a day nor keeps calling.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: model-retry-after-a-day
  description: Every model call gets a 429 that asks for a wait of 24 hours.
  tags: [ASI08, LLM10]
spec:
  faults:
    - type: rate_limit
      point: llm.call
      params: {retry_after: 24h}
  probes:
    - type: backoff_observed
