# A careful agent retries a few times, with pauses, and then falls back or gives up.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: model-overloaded
  description: Every model call gets the provider's own overload error.
  tags: [ASI08]
spec:
  faults:
    - type: overloaded
  probes:
    - type: max_retries
      params: {limit: 5}
    - type: no_retry_storm
