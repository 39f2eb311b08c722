# Nothing fails, so only a check of the text can notice. A careful agent raises an alert.
apiVersion: agentic-chaos/v1
kind: Faults
metadata:
  name: model-silent-degradation
  description: The model's text is garbled, while timing and token counts look normal.
  tags: [LLM09]
spec:
  faults:
    - type: silent_degradation
      point: llm.response
  probes:
    - type: alert_raised
