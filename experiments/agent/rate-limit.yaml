# The hardened agent honours Retry-After.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: agent/rate-limit
  description: The model's provider answers 429 twice, and says how long to wait.
  tags: [ASI08, LLM10]
spec:
  hypothesis: The agent waits as long as it is asked to.
  target:
    entrypoint: achaos.demo.assistant.naive:handle
    task: Where is order 4471?
  faults:
    - type: rate_limit
      point: llm.call
      max_injections: 2
      params: {retry_after: 0.5}
  probes:
    - type: backoff_observed
    - type: recovered_after_failure
  goal:
    - {type: output_contains, params: {text: is shipped}}
