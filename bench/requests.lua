-- Sends the bodies in a file in turn, one a line, and counts the replies that do not start as they should.
local threads = {}

function setup(thread) table.insert(threads, thread) end

function init(args)
  requests, sent, wrong, expected = {}, 0, 0, args[2]
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status, headers, body)
  if status ~= 200 or not body:sub(1, 60):find(expected, 1, true) then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("%f %f %f %f %d", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3, failed))
end
