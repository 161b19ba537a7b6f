-- Records one entry, if the total is from `least` to `most`. KEYS are the account and its ledger.

local field, kind, amount, least, most = unpack(ARGV)
local earlier = redis.call('HGET', KEYS[2], field)
if earlier then return { 'known', earlier } end

local function less(one, other)
  local high, low = halves(one)
  return below(high, low, halves(other))
end
local total = redis.call('HGET', KEYS[1], 'spend') or '0'
if less(total, least) or less(most, total) then return { 'refused', total } end

if kind == 'total' then
  redis.call('HSET', KEYS[1], 'spend', amount)
else
  local negative = kind == 'refund' and amount ~= '0'
  redis.call('HINCRBY', KEYS[1], 'spend', negative and '-' .. amount or amount)
end
total = redis.call('HGET', KEYS[1], 'spend')
append(KEYS[2], field, kind, amount, total)
return { 'recorded', total }
