# Save this file while the proxy runs, and the new rules apply.
faults:
  - {type: latency, id: slow, probability: 0.2, params: {seconds: 2}}
  - {type: rate_limit, id: throttled, probability: 0.05, params: {retry_after: 3}}
probes:
  - {type: max_retries, params: {limit: 3}}
