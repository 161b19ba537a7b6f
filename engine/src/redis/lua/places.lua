-- Changes one place in each of KEYS, as `keeper.rs` writes it in ARGV[2].

local FREE, KEEP, RENEW = 0, 1, 2
local at = 1
for _, key in ipairs(KEYS) do
  local place, step, millis
  place, step, millis, at = unpack('<c8Bd', ARGV[2], at)
  if step == FREE then
    call('ZREM', key, place)
  elseif step == KEEP then
    hold(key, place, time + millis)
  elseif call('ZSCORE', key, place) then
    hold(key, place, step == RENEW and time + millis or millis)
  end
end
