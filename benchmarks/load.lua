-- Posts decisions to a server on loopback, each for a call of its own.
-- Arguments: the features as JSON, the bot's key, and the pause between one connection's requests in ms.
local count, run = 0, math.floor(os.time() % 100000)

function init(args)
  features, pause = args[1], tonumber(args[3])
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  wrk.headers["Authorization"] = "Bearer " .. args[2]
  if pause > 0 then
    delay = function() return math.random(0, 2 * pause) end
  end
end

function request()
  count = count + 1
  local call = string.format("%08x-%d", (count * 2654435761) % 4294967296, run)
  return wrk.format(nil, nil, nil, '{"call_id":"' .. call .. '","features":' .. features .. "}")
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"requests":%d,"seconds":%f,"p50":%f,"p99":%f,"errors":%d}\n', summary.requests,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.status + errors.read + errors.write + errors.timeout))
end
