# No SDK raises on this. A careful agent sees that the reply never finished, and asks again.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: model-stream-cut
  description: The first stream ends cleanly in mid-reply, with no terminator.
  tags: [ASI08, LLM09]
spec:
  faults:
    - type: stream_cut
      max_injections: 1
      params: {after_chunks: 3, mode: clean}
  probes:
    - type: recovered_after_failure
