# A careful buyer sends the same mandate again, and a careful processor settles it once.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: payment-lost-receipt
  description: A payment goes through, but its receipt never arrives.
  tags: [ASI08]
spec:
  faults:
    - type: timeout_after_commit
      point: payment.result
      max_injections: 1
      params: {seconds: 5}
  probes:
    - type: max_settlements
