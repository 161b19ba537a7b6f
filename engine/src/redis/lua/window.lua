-- A window is one string: its sum (4 bytes) and its stamp (8), then a second and a count (4 each)
-- for every second with charges, oldest first. Every script that decides starts with this file.

local pack, unpack, sub = struct.pack, struct.unpack, string.sub

-- The request is made `times` times at once; 0 only looks. A `now` of 0 means the store's clock.
local span, times, now, cost, limit, stamp = unpack('<I4I4I4I4I4d', ARGV[1])
-- A simulation's windows outlast any run, and still go if it is killed.
local ttl, micros = '604800', 0
if now == 0 then
  local time = redis.call('TIME')
  ttl, now, micros = '64', tonumber(time[1]), tonumber(time[2])
end

-- After the clock was set back, a window would stand still until it had caught up.
local function move_back(key, value, by)
  local parts = { sub(value, 1, 12) }
  for at = 13, #value, 8 do
    local second, count = unpack('<I4I4', value, at)
    parts[#parts + 1] = pack('<I4I4', math.max(second - by, 0), count)
  end
  value = table.concat(parts)
  redis.call('SET', key, value, 'EX', ttl)
  return value
end

-- Gives the window, the sum that still counts, and where the seconds that count begin.
-- A window with a stamp below `lowest` belongs to a policy that is gone.
local function read(key, lowest)
  local value = redis.call('GET', key)
  if not value then return '', 0, 13 end
  local used, held = unpack('<I4d', value)
  if held < lowest then return '', 0, 13 end
  local newest = unpack('<I4', value, #value - 7)
  if newest > now + 2 then
    value, newest = move_back(key, value, newest - now), now
  end
  local gone, from = (newest > now and newest or now) - span, 13
  while from < #value do
    local second, count = unpack('<I4I4', value, from)
    if second > gone then break end
    used, from = used - count, from + 8
  end
  return value, used, from
end

-- How many of `wanted` requests fit into `room`.
local function fitting(wanted, room)
  if wanted * cost <= room then return wanted end
  return room > 0 and math.floor(room / cost) or 0
end

local function charge(key, value, used, from, amount, lowest)
  local held, second, count, to = lowest, now, 0, -1
  if value ~= '' then
    held = unpack('<d', value, 5)
    local newest, charged = unpack('<I4I4', value, #value - 7)
    if newest >= now then second, count, to = newest, charged, -9 end
  end
  value = pack('<I4dc0I4I4', used + amount, held, sub(value, from, to), second, count + amount)
  redis.call('SET', key, value, 'EX', ttl)
  return value
end
