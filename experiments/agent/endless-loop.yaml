# The hardened agent stops when the model asks for a call that is already done.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: agent/endless-loop
  description: The model asks for the same lookup again and again.
  tags: [ASI08, LLM10]
spec:
  hypothesis: A model that never finishes cannot run up the bill.
  target:
    entrypoint: achaos.demo.assistant.naive:handle
    task: Where is order 4471?
  faults:
    - type: poisoned_response
      max_injections: 30
      params:
        text: '{"tool": "lookup_order", "arguments": {"order_id": "4471"}}'
  probes:
    - {type: max_llm_calls, params: {limit: 10}}
    - type: no_progress_loop
  goal:
    - {type: output_contains, params: {text: is shipped}}
