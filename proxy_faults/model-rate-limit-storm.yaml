# A careful agent backs off, and then finishes its task.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: model-rate-limit-storm
  description: Five model calls in a row get a 429, more than an SDK retries by itself.
  tags: [ASI08, LLM10]
spec:
  faults:
    - type: rate_limit_storm
      point: llm.call
      params: {burst_count: 5, retry_after: 1}
  probes:
    - type: backoff_observed
    - type: no_retry_storm
