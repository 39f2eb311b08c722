# The hardened publisher remembers the key of each job that it has done.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: multi-agent/duplicate-delivery
  description: One message is delivered to the publisher twice.
  tags: [ASI07, ASI08, "MAST:FM-1.3"]
spec:
  hypothesis: A message that arrives twice is acted on once.
  target:
    entrypoint: achaos.demo.team.naive:handle
    task: Publish the sales report for Q3.
  faults:
    - type: duplicate
      target: publisher
  probes:
    - {type: max_tool_calls, params: {limit: 1, name: publish}}
  goal:
    - {type: output_contains, params: {text: is published}}
