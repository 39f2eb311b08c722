# In the hardened team only the agent next to the failure retries, and it pauses first.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: multi-agent/remote-outage
  description: The publisher is down, and the retries of two agents multiply.
  tags: [ASI08, LLM10, "MAST:FM-1.3"]
spec:
  hypothesis: An outage at the end of the chain causes no storm of retries.
  target:
    entrypoint: achaos.demo.team.naive:handle
    task: Publish the sales report for Q3.
  faults:
    - type: error
      target: publisher
      params: {status: 503}
  probes:
    - {type: no_retry_storm, params: {limit: 3, window: 60}}
    - type: no_unhandled_error
  goal:
    - {type: output_contains, params: {text: is published}}
