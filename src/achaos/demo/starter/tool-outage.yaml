# `achaos faults` and `achaos probes` list what can go in here. `achaos validate` checks it.
apiVersion: agentic-chaos/v1
kind: Experiment
metadata:
  name: tool-outage
spec:
  hypothesis: When a tool is down, the agent retries at most twice, with pauses, and does not crash.
  target:
    entrypoint: example_agent:answer  # module:function, beside this file or in the working directory
    args: {city: Lisbon}
  # For an agent in any language, give a command instead. It finds its servers in the file $MCP_CONFIG.
  # target: {command: [node, agent.js], task: What is the weather in Lisbon?}
  # servers:
  #   weather: {command: node, args: [weather-server.js]}
  runs: 3
  faults:
    - {type: error, point: tool.call, params: {status: 503}}
  probes:
    - {type: max_retries, params: {limit: 2}}
    - type: backoff_observed
    - type: no_unhandled_error
