-- Adds to and takes from the windows in KEYS, whatever their limits, as `adjust.rs` writes it in
-- ARGV[2]. Gives the time, and each window as it then is.
--
-- A batch that may come twice has a marker as its last key. ARGV[3] and on are then its number,
-- its last moment and the marker's TTL. It counts once, and never after a later batch.

local list, values, counts, at = ARGV[2], call('MGET', spread(KEYS)), true, 1
if ARGV[3] then
  counts = tonumber(ARGV[3]) > tonumber(table.remove(values) or 0) and time <= tonumber(ARGV[4])
  if counts then call('SET', KEYS[#KEYS], ARGV[3], 'EX', ARGV[5]) end
end

-- Merges the next `changes` of the list, newest first, into the window's last entries. Gives the
-- bytes that stay, what follows them, and the change in the sum.
local function merge(value, from, size, now, span, changes)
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
  return kept, tail, added
end

for window = 1, #values do
  local key, tick_ms, span, size, lowest, ttl, changes = KEYS[window]
  tick_ms, span, size, lowest, ttl, changes, at = unpack('<I4BBdI4c0I4', list, at)
  local value, from, used, stamp, now = read(key, values[window], tick_ms, span, size, lowest, ttl)
  local kept, tail, added = merge(value, from, size, now, span, changes)
  used = used + added
  if used == 0 then
    if value ~= '' then call('DEL', key) end
    value = ''
  elseif kept < #value or tail ~= '' then
    value = pack('<I4d', used < MOST and used or MOST, stamp) .. sub(value, from, kept) .. tail
    store(key, value, ttl)
  end
  values[window] = value
end
return { time, values }
