-- Takes a list of steps, all or nothing. Each has one of KEYS and three of ARGV: its name and two
-- values. Gives 0, having written nothing, if a `claim` finds neither of its values.

for step, key in ipairs(KEYS) do
  if ARGV[3 * step - 2] == 'claim' then
    local entry = redis.call('GET', key) or ''
    if entry ~= ARGV[3 * step - 1] and entry ~= ARGV[3 * step] then return 0 end
  end
end

-- The field `own` is " name=value name=value", as in `record.rs`. An empty value clears its name.
local function set_own(key, name, value)
  local kept = {}
  for item, its_name in string.gmatch(redis.call('HGET', key, 'own') or '', '( ([^=]+)=%S*)') do
    if its_name ~= name then kept[#kept + 1] = item end
  end
  if value ~= '' then kept[#kept + 1] = ' ' .. name .. '=' .. value end
  table.sort(kept)
  if #kept == 0 then redis.call('HDEL', key, 'own') else redis.call('HSET', key, 'own', table.concat(kept)) end
end

-- `@days` is ",number:second:day" for each of the last eight changes of the billing day.
local function set_billing_day(key, day, second)
  set_own(key, '@day', day)
  if day == '' then day = '1' end
  local changes = string.match(redis.call('HGET', key, 'own') or '', ' @days=(%S*)') or ''
  local number, last = string.match(changes, '(%d+):%d+:(%d+)$')
  if day == (last or '1') then return end
  number = (number or 0) + 1
  if number > 8 then changes = string.gsub(changes, '^,[^,]*', '') end
  set_own(key, '@days', changes .. ',' .. number .. ':' .. second .. ':' .. day)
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
  elseif name == 'own' then
    set_own(key, first, second)
  elseif name == 'day' then
    set_billing_day(key, first, second)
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
