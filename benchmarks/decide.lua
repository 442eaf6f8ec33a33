-- For wrk: posts decide requests, then prints the figures as one line of JSON.

wrk.method = 'POST'
wrk.headers['Content-Type'] = 'application/json'
wrk.body = '{"experiment": "e0"}'

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"requests": %d, "seconds": %f, "p99_ms": %f, "errors": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(99) / 1000,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
