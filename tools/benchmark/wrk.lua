-- Arguments: a file of URL paths, one a line, and how many requests to pipeline.

function init(args)
  local batches = {}
  for path in io.lines(args[1]) do
    batches[#batches + 1] = wrk.format(nil, path):rep(tonumber(args[2]))
  end

  -- Without a request function wrk never enters Lua while it runs.
  if #batches == 1 and args[2] == "1" then return end

  local last = 0
  request = function()
    last = last % #batches + 1
    return batches[last]
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "microseconds": %d, "p99": %d, "errors": ' ..
    '{"connect": %d, "read": %d, "write": %d, "timeout": %d, "status": %d}}',
    summary.requests, summary.duration, latency:percentile(99),
    errors.connect, errors.read, errors.write, errors.timeout, errors.status))
end
