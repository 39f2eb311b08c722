# A careful caller retries a few times, with pauses, and then falls back or gives up.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: agent-outage
  description: Every call to another agent gets a 503.
  tags: [ASI08]
spec:
  faults:
    - type: error
      point: agent.call
      params: {status: 503}
  probes:
    - type: max_retries
      params: {limit: 5}
    - type: no_retry_storm
