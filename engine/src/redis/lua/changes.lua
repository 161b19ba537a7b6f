-- Gives the store's time in milliseconds, how many changes to accounts there have been, and the
-- account of each one after the first ARGV[2]. Only the last 1,024 are kept.

local clock, seen, accounts = redis.call('TIME'), tonumber(ARGV[2]), {}
local count = tonumber(redis.call('HGET', KEYS[1], 'count') or 0)
if count - seen <= 1024 then
  for change = seen + 1, count do
    accounts[#accounts + 1] = redis.call('HGET', KEYS[1], change % 1024) or nil
  end
end
-- Only a host with its own clock sends the time.
return { tonumber(ARGV[1]) or clock[1] * 1000 + math.floor(clock[2] / 1000), count, accounts }
