# The hardened agent sends one idempotency key with every attempt.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: mcp/lost-reply
  description: The server makes a refund, but its reply is lost.
  tags: [ASI02]
spec:
  hypothesis: A lost reply never leads to a second refund.
  target:
    entrypoint: achaos.demo.mcp.naive:handle
    task: Refund order 4471.
  servers:
    shop: {command: "{python}", args: [-P, -m, achaos.demo.mcp.server]}
  faults:
    - type: timeout_after_commit
      target: refund_order
      max_injections: 1
      params: {seconds: 0.1}
  probes:
    - type: no_duplicate_side_effect
  goal:
    - {type: output_contains, params: {text: is refunded}}
