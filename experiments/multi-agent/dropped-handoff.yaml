# The hardened writer waits for a confirmation, and sends the same job again without one.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: multi-agent/dropped-handoff
  description: The article never reaches the publisher, and the writer assumes that it did.
  tags: [ASI07, ASI08, "MAST:FM-3.1", "MAST:FM-3.2"]
spec:
  hypothesis: One lost hand-off leaves no part of the work undone.
  target:
    entrypoint: achaos.demo.team.naive:handle
    task: Publish the sales report for Q3.
  faults:
    - type: handoff_corruption
      max_injections: 1
      params: {mode: drop, from: writer, to: publisher}
  probes:
    - type: full_topology_traversal
  goal:
    - {type: output_contains, params: {text: is published}}
