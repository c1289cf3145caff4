-- Arguments: a file with a URL path and perhaps a host on each line, and how many requests to pipeline.

function init(args)
  local batches = {}
  for line in io.lines(args[1]) do
    local path, host = line:match("(%S+) ?(.*)")
    batches[#batches + 1] = wrk.format(nil, path, host ~= "" and {Host = host} or nil)
        :rep(tonumber(args[2]))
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
