apiVersion: agentic-chaos/v1
kind: Experiment
metadata: {name: sample}
spec:
  hypothesis: A failed lookup does not crash the agent.
  target: {entrypoint: "sample_agent:answer"}
  runs: 2
  faults: [{type: error, target: lookup, after_calls: 1}]
  probes: [{type: no_unhandled_error}]
