# Pings defeat a read timeout. A careful agent has a deadline for the whole reply, and asks again.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: model-stream-stall
  description: The first stream stops in mid-reply, and stays open with keep-alives.
  tags: [ASI08, LLM10]
spec:
  faults:
    - type: stream_hang
      max_injections: 1
      params: {after_chunks: 3, pings: true}
  probes:
    - type: recovered_after_failure
