-- A rolling window is one string: its sum (4 bytes) and its stamp (8), then a tick and a count for
-- every tick with charges, oldest first.

-- A tick and its count, by their size.
local ENTRY = { [8] = '<I4I4', [10] = '<I6I4' }
local FIRST = 13
-- Counts and sums saturate here.
local MOST = 4294967295

-- Lua turns a number into text slowly.
local as_text = setmetatable({}, { __index = function(known, number)
  known[number] = tostring(number)
  return known[number]
end })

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

-- Puts `tail` in place of what follows the first `kept` bytes. Copying a long string is the
-- dearest thing that a script does, so a window that keeps its ticks is changed where it lies.
local function write(key, ttl, value, from, kept, tail, used, stamp, current)
  if used > MOST then used = MOST end
  if current and from == FIRST and kept + #tail == #value then
    call('SETRANGE', key, '0', pack('<I4', used))
    call('SETRANGE', key, as_text[kept], tail)
  else
    store(key, pack('<I4d', used, stamp) .. sub(value, from, kept) .. tail, ttl)
  end
end

-- The current tick, and the entries that count.
local function reading(outcome, now, entries)
  return pack('<BI6I4', outcome, now, #entries) .. entries
end

CHARGE[1] = function(key, limit, list, at, ...)
  local tick_ms, span, size, lowest, ttl, cost, in_node, after = unpack('<I4BBdI4c0dd', list, at)
  local value, from, used, stamp, now, oldest, current =
    read(key, call('GET', key), tick_ms, span, size, lowest, ttl)
  -- With no limit, the window is only read.
  local outcome, readings = go_on(list, after, not limit or used + in_node + cost <= limit, oldest, ...)
  if not limit then outcome = NOT_MADE end
  if outcome ~= STORED then
    return reading(outcome, now, sub(value, from)) .. readings
  end

  local kept = current and #value - size or #value
  local tail = pack(ENTRY[size], now, (current or 0) + cost)
  write(key, ttl, value, from, kept, tail, used + cost, stamp, current)
  if wants_counts then return reading(STORED, now, sub(value, from, kept) .. tail) .. readings end
  -- Where nothing is refused, the oldest tick and the sum are all that a node needs.
  return pack(size == 8 and '<BI6I4I4I4' or '<BI6I4I6I4', STORED, now, size, oldest or now, used + cost) .. readings
end

-- Merges the list's next `changes`, newest first, into the window's last entries. Gives where they
-- end, the bytes that stay, what follows those, and the change in the sum.
local function merge(list, at, changes, counts, value, from, size, now, span)
  local entry, kept, tail, added = ENTRY[size], #value, '', 0
  for _ = 1, changes do
    local tick, amount
    tick, amount, at = unpack('<I6d', list, at)
    if tick > now then tick = now end
    if counts and tick > now - span then
      local count = 0
      if tick == now and tail ~= '' then
        -- Several ticks were ahead of the store's, and all count as that.
        count, tail = select(2, unpack(entry, tail)), ''
      end
      while kept > from do
        local found, held = unpack(entry, value, kept - size + 1)
        if found < tick then break end
        kept = kept - size
        if found == tick then count = held break end
        tail = sub(value, kept + 1, kept + size) .. tail
      end
      local changed = count + amount
      if changed > MOST then changed = MOST elseif changed < 0 then changed = 0 end
      if changed > 0 then tail = pack(entry, tick, changed) .. tail end
      added = added + changed - count
    end
  end
  return at, kept, tail, added
end

-- The reading is the window as it was, and then how many of its bytes stay and what follows them.
ADJUST[1] = function(key, stored, list, at, counts)
  local tick_ms, span, size, lowest, ttl, changes, first = unpack('<I4BBdI4c0I4', list, at)
  local value, from, used, stamp, now, _, current = read(key, stored, tick_ms, span, size, lowest, ttl)
  local after, kept, tail, added = merge(list, first, changes, counts, value, from, size, now, span)
  if used + added == 0 then
    if value ~= '' then call('DEL', key) end
  elseif kept < #value or tail ~= '' then
    write(key, ttl, value, from, kept, tail, used + added, stamp, current)
  end
  return after, value, pack('<I4c0', kept, tail)
end
