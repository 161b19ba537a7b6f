-- A ledger is a hash. Each value is "kind amount total sequence-number unix-time".

local function append(ledger, field, kind, amount, total)
  local sequence = redis.call('HLEN', ledger) + 1
  local value = table.concat({ kind, amount, total, sequence, redis.call('TIME')[1] }, ' ')
  redis.call('HSET', ledger, field or 'import:' .. sequence, value)
end
