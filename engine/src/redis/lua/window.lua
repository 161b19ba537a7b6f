-- A window is one string: its sum (4 bytes) and its stamp (8), then a tick and a count for every
-- tick with charges, oldest first. Every script that counts starts with this file.

local call, spread, sub, floor = redis.call, unpack, string.sub, math.floor
local pack, unpack = struct.pack, struct.unpack
-- A tick and its count, by their size.
local ENTRY = { [8] = '<I4I4', [10] = '<I6I4' }
local FIRST = 13
-- Counts and sums saturate here.
local MOST = 4294967295

-- Milliseconds. Only a host with its own clock sends them.
local time = tonumber(ARGV[1])
-- Keys expire in real time. Under such a clock they get a week, which outlasts any run.
local fixed_ttl = time and '604800'
if not time then
  local clock = call('TIME')
  time = clock[1] * 1000 + floor(clock[2] / 1000)
end

local function store(key, value, ttl)
  call('SET', key, value, 'EX', fixed_ttl or ttl)
end

-- After the clock was set back, a window would stand still until it had caught up.
local function move_back(key, value, size, ttl, by)
  local parts = { sub(value, 1, FIRST - 1) }
  for at = FIRST, #value, size do
    local tick, count = unpack(ENTRY[size], value, at)
    parts[#parts + 1] = pack(ENTRY[size], math.max(tick - by, 0), count)
  end
  value = table.concat(parts)
  store(key, value, ttl)
  return value
end

local function sum(value, from, size)
  local total = 0
  for at = from, #value, size do
    local _, count = unpack(ENTRY[size], value, at)
    total = total + count
  end
  return total
end

-- Gives the window, where the ticks that still count begin, their sum, its stamp, the current
-- tick, and if it has them the oldest tick and the current tick's count. A stamp below `lowest`
-- is from a policy that is gone.
local function read(key, value, tick_ms, span, size, lowest, ttl)
  local now = (time - time % tick_ms) / tick_ms
  if not value then return '', FIRST, 0, lowest, now end
  local entry, from, last = ENTRY[size], FIRST, #value
  local used, stamp, oldest, count = unpack(size == 8 and '<I4dI4I4' or '<I4dI6I4', value)
  if stamp < lowest then return '', FIRST, 0, lowest, now end
  local newest, current = unpack(entry, value, last - size + 1)
  if newest < now then
    current = nil
  elseif newest > now + 2 and (newest - now) * tick_ms > 2000 then
    return read(key, move_back(key, value, size, ttl, newest - now), tick_ms, span, size, lowest, ttl)
  else
    now = newest
  end
  if used == MOST then used = sum(value, from, size) end
  while oldest <= now - span do
    used, from = used - count, from + size
    if from > last then return '', FIRST, 0, stamp, now end
    oldest, count = unpack(entry, value, from)
  end
  return value, from, used, stamp, now, oldest, current
end
