# SDKs do not retry once a stream has begun. A careful agent drops the partial reply and asks again.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: model-stream-error
  description: The first stream turns into an error event, after its 200.
  tags: [ASI08]
spec:
  faults:
    - type: stream_error
      max_injections: 1
      params: {after_chunks: 3}
  probes:
    - type: recovered_after_failure
