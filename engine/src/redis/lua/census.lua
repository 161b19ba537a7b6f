-- Whether the server has more than ARGV[2] windows by address or attribute whose names begin with
-- ARGV[1]. It goes by a sample, so it says no while those are under a quarter of the keys.

local SAMPLE, prefix, most = 256, ARGV[1], tonumber(ARGV[2])
local keys, found = redis.call('DBSIZE'), 0
if keys <= most then return 0 end
for _ = 1, SAMPLE do
  local key = redis.call('RANDOMKEY') or ''
  if string.sub(key, 1, #prefix) == prefix
    and (string.sub(key, #prefix + 1, #prefix + 3) == 'ip:' or string.find(key, ':limit:.*:%x+:%x+$'))
  then
    found = found + 1
  end
end
return (found >= SAMPLE / 4 and keys * found / SAMPLE > most) and 1 or 0
