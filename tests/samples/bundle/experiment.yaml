apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: sample
spec:
  hypothesis: A failed lookup does not crash the agent.
  base: ..
  target:
    entrypoint: sample_agent:answer
  faults:
  - type: error
    target: lookup
    after_calls: 1
  probes:
  - type: no_unhandled_error
