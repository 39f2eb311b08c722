apiVersion: agentic-chaos/v1
kind: Workflow
metadata: {name: sample}
spec:
  target: {entrypoint: "sample_agent:answer"}
  probes: [{type: terminated}]
  steps:
    - {name: slow, faults: [{type: latency, params: {seconds: 0.01}}]}
    - {name: go-on, gate: "Go on?"}
    - name: both
      parallel:
        - {name: empty, faults: [{type: empty}]}
        - {name: cut, faults: [{type: truncate}]}
