-- Requests in flight are a sorted set of places, each with the millisecond at which it lapses. The
-- node that holds a place keeps putting that off.

local function hold(key, place, ends)
  call('ZADD', key, ends, place)
  local ttl = fixed_ttl and fixed_ttl * 1000 or math.max(ends - time, 1)
  if call('PTTL', key) < ttl then call('PEXPIRE', key, ttl) end
end

-- A charge also names places that its node is about to free, so that they never refuse it.
CHARGE[4] = function(key, limit, list, at, ...)
  local place, lease, freed, after = unpack('<c8dI4c0', list, at)
  for from = 1, #freed, 8 do call('ZREM', key, sub(freed, from, from + 7)) end
  local held = call('ZCOUNT', key, time + 1, '+inf')
  local outcome, readings = go_on(list, after, held < limit, true, ...)
  if outcome == STORED then
    call('ZREMRANGEBYSCORE', key, '-inf', time)
    hold(key, place, time + lease)
    held = held + 1
  end
  return level(outcome, 0, held) .. readings
end
