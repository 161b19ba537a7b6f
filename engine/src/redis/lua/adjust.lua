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

local rests, byte = {}, string.byte
for window = 1, #values do
  at, values[window], rests[window] = ADJUST[byte(list, at)](KEYS[window], values[window], list, at + 1, counts)
end
return { seconds, nanos, values, rests }
