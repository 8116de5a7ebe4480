-- wrk script: POST each line of a file in turn, and print the result as JSON.
-- Arguments: the file, the stamp in its lines, and the number that replaces the stamp on the first pass.
-- The number has the stamp's width and grows with each pass, so that no body is sent twice.
local requests, position, number = {}, 0, 0

function init(arguments)
  local stamp = arguments[2]
  number = tonumber(arguments[3])
  wrk.headers["Content-Type"] = "application/json"
  for body in io.lines(arguments[1]) do
    local whole, parts, start = wrk.format("POST", nil, nil, body), {}, 1
    local found = whole:find(stamp, #whole - #body + 1, true)
    while found do
      parts[#parts + 1] = whole:sub(start, found - 1)
      start = found + #stamp
      found = whole:find(stamp, start, true)
    end
    parts[#parts + 1] = whole:sub(start)
    requests[#requests + 1] = parts
  end
end

function request()
  if position == #requests then
    position, number = 0, number + 1
  end
  position = position + 1
  return table.concat(requests[position], tostring(number))
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests": %d, "rate": %f, "p50_ms": %f, "p99_ms": %f, "errors": %d}\n',
    summary.requests, summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout
  ))
end
