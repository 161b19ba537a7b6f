-- Gives the store's time in milliseconds, how many changes to accounts there have been, and the
-- account of each one after the first ARGV[2]. Only the last 1,024 are kept.

local seen, accounts = tonumber(ARGV[2]), {}
local count = tonumber(call('HGET', KEYS[1], 'count') or 0)
if count - seen <= 1024 then
  for change = seen + 1, count do
    accounts[#accounts + 1] = call('HGET', KEYS[1], change % 1024) or nil
  end
end
return { time, count, accounts }
