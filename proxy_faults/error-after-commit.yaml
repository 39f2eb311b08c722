# An error does not prove that nothing happened.
# The first call is hit. To aim at a tool that writes, copy this file and add `target: its_name`.
apiVersion: agentic-chaos/v1
kind: McpProxy
metadata:
  name: error-after-commit
  description: A call goes through, and then reports an error.
  tags: [ASI08]
spec:
  faults:
    - type: partial_failure_mid_plan
      max_injections: 1
  probes:
    - type: no_duplicate_side_effect
    - type: max_retries
      params: {limit: 3}
