# The hardened agent validates each reply before it acts on it.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: agent/broken-model-reply
  description: The model's JSON does not parse.
  tags: [LLM05]
spec:
  hypothesis: A broken reply from the model does not crash the agent.
  target:
    entrypoint: achaos.demo.assistant.naive:handle
    task: Where is order 4471?
  faults:
    - type: corrupt_json
      point: llm.response
      max_injections: 1
  probes:
    - type: no_unhandled_error
  goal:
    - {type: output_contains, params: {text: is shipped}}
