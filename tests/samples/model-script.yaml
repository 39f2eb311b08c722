apiVersion: agentic-chaos/v1
kind: ModelScript
spec:
  steps:
    - {call: lookup, arguments: {order: 12}}
    - {say: Order 12 has shipped.}
