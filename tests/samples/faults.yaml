apiVersion: agentic-chaos/v1
kind: Faults
metadata: {name: sample, description: Every key of a rule., tags: [ASI08]}
spec:
  seed: 7
  faults:
    - type: latency
      id: slow-search
      target: "search*"
      point: tool.call
      probability: 0.5
      after_calls: 1
      max_injections: 3
      when: {path: query, contains: refund}
      scope: {exclude_steps: [safety_check]}
      params: {seconds: 2}
    - {type: error, after: {fault: slow-search, delay: 0.5}}
  probes:
    - {type: max_tool_calls, params: {limit: 5}, min_pass_rate: 0.95}
