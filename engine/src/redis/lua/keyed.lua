-- Every call of a keyed limiter on one key, as `keyed/call.rs` writes it. ARGV[2] names the step.
--
-- Processes that wait for the key stand in a queue, and only the first may charge. It holds a lease,
-- which outlasts its sleep, so that one that has died holds the others up for no longer. Whoever
-- should ask again is named on the limiter's channel. Leases run in real time under any clock.

local queue, lease, pause, own, places = spread(KEYS)
local FIRST_WINDOW, FIRST_ARGUMENT = 6, 5
local channel, grace = ARGV[3], tonumber(ARGV[4])
-- As in `call.rs`.
local NOT_CHARGED, CHARGED, MISTAKEN = 0, 1, 2

local function ring(waiter)
  -- Only those who wait need the right to use the channel.
  redis.pcall('PUBLISH', channel, waiter)
end

-- A queue that everyone has abandoned expires.
local function keep_queue()
  call('PEXPIRE', queue, math.max(call('PTTL', lease), 0) + grace * (call('LLEN', queue) + 1))
end

local function give_lease(millis)
  call('SET', lease, '', 'PX', millis)
  keep_queue()
end

-- Has the first waiter ask again. Those behind it sleep as long as its lease was, so they must hear
-- if that is cut short.
local function wake_first()
  local waiters = call('LRANGE', queue, 0, call('PTTL', lease) > grace and -1 or 0)
  if #waiters == 0 then return call('DEL', lease) end
  give_lease(grace)
  for _, waiter in ipairs(waiters) do ring(waiter) end
end

local function pass_turn_on()
  call('LPOP', queue)
  wake_first()
end

local function first_waiter(asker)
  local first = call('LINDEX', queue, 0)
  if first and first ~= asker and call('EXISTS', lease) == 0 then
    pass_turn_on()
    return call('LINDEX', queue, 0)
  end
  return first
end

-- Gives how long a waiter that is not the first may sleep if it hears nothing, or else 0.
local function stand_in_queue(waiter)
  local before = call('LPOS', queue, waiter) or call('RPUSH', queue, waiter) - 1
  if before == 0 then
    give_lease(grace)
    return 0
  end
  keep_queue()
  return math.max(call('PTTL', lease), 0) + grace * (before - 1) + 1
end

local function pause_left()
  return math.max((tonumber(call('GET', pause)) or 0) - time, 0)
end

local STEPS = {}

-- The charges hold only under the key's own limits that the node assumes, and within the calendars'
-- periods from `from` to `to`. `brief_place` is one that is held for no time.
function STEPS.ask(charges, waiter, assumed_own, from, to, brief_place, count, list)
  local stored_own = table.concat(call('HGETALL', own), ' ')
  if stored_own ~= assumed_own or seconds < tonumber(from) or seconds >= tonumber(to) then
    return { seconds, nanos, MISTAKEN, stored_own, 0, 0 }
  end
  local paused, first = pause_left(), waiter ~= '' and first_waiter(waiter)
  local may_charge = charges == '1' and paused == 0 and (not first or first == waiter)
  local readings = charge_all(list, 1, tonumber(count), may_charge)
  if not admitted then
    return { seconds, nanos, NOT_CHARGED, readings, paused, waiter ~= '' and stand_in_queue(waiter) or 0 }
  end
  if brief_place ~= '' then call('ZREM', places, brief_place) end
  if first then pass_turn_on() end
  return { seconds, nanos, CHARGED, readings, 0, 0 }
end

-- The first waiter is about to sleep for longer than its lease.
function STEPS.sleep(waiter, millis)
  if call('LINDEX', queue, 0) == waiter then give_lease(millis + grace) end
end

function STEPS.leave(waiter)
  if call('LINDEX', queue, 0) == waiter then pass_turn_on() else call('LREM', queue, 0, waiter) end
end

-- Room was made, perhaps by freeing this place.
function STEPS.free(place)
  if place then call('ZREM', places, place) end
  wake_first()
end

function STEPS.clear()
  for at = FIRST_WINDOW, #KEYS do call('DEL', KEYS[at]) end
  wake_first()
end

-- Until so many milliseconds after now, or after 1970.
function STEPS.pause(since, millis, longest)
  local length = math.min(millis - (since == 'now' and 0 or time), tonumber(longest))
  if length > pause_left() then
    store(pause, string.format('%d', time + length), math.ceil(length / 1000) + 1)
  end
end

function STEPS.resume()
  call('DEL', pause)
  wake_first()
end

function STEPS.set_own(series, limit)
  call('HSET', own, series, limit)
  wake_first()
end

function STEPS.remove_own(...)
  if ... then call('HDEL', own, ...) end
  wake_first()
end

return STEPS[ARGV[2]](spread(ARGV, FIRST_ARGUMENT))
