-- Takes a list of steps, all or nothing. Each has one of KEYS and three of ARGV: its name and two
-- values. Gives 0, having written nothing, if a `claim` finds neither of its values.

for step, key in ipairs(KEYS) do
  if ARGV[3 * step - 2] == 'claim' then
    local entry = redis.call('GET', key) or ''
    if entry ~= ARGV[3 * step - 1] and entry ~= ARGV[3 * step] then return 0 end
  end
end

-- `log` follows `import`, and is taken if that changed the total.
local imported
for step, key in ipairs(KEYS) do
  local name, first, second = unpack(ARGV, 3 * step - 2, 3 * step)
  if name == 'claim' then
    redis.call('SET', key, second)
  elseif name == 'create' then
    redis.call('HSETNX', key, 'spend', '0')
  elseif name == 'set' then
    redis.call('HSET', key, first, second)
  elseif name == 'unset' then
    redis.call('HDEL', key, first)
  elseif name == 'announce' then
    redis.call('HSET', key, redis.call('HINCRBY', key, 'count', second) % 1024, first)
  elseif name == 'import' then
    imported = redis.call('HGET', key, 'imported_spend') ~= first
    if imported then redis.call('HSET', key, 'spend', first, 'imported_spend', first) end
  elseif name == 'log' and imported then
    append(key, nil, 'total', first, first)
  end
end
return 1
