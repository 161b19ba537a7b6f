-- Decides the requests in ARGV[3] and on, as `question.rs` writes them. ARGV[2] holds the tiers.
-- Each request takes the steps that it has: its address, its key, and then its other windows.

local tiers, OF_ACCOUNT, ACCOUNTS_OWN = ARGV[2], 1, 2
-- Which charges there is room for, as in `room.rs`.
local PLENTY, SHORT = 0, 1
-- Of the request in hand.
local request, wants_counts, record, spend, custom, plan

-- Lua turns a number into text slowly.
local as_text = setmetatable({}, { __index = function(known, number)
  known[number] = tostring(number)
  return known[number]
end })

-- Puts `tail` in place of what follows the first `kept` bytes. Copying a long string is the
-- dearest thing that a script does, so a window that keeps its ticks is changed where it lies.
local function write(key, ttl, value, from, kept, tail, used, stamp, keeps_ticks)
  if keeps_ticks and from == FIRST then
    call('SETRANGE', key, '0', pack('<I4', used))
    call('SETRANGE', key, as_text[kept], tail)
  else
    store(key, pack('<I4d', used, stamp) .. sub(value, from, kept) .. tail, ttl)
  end
end

-- A reading is the current tick and the entries that count.
local function reading(now, entries)
  return pack('<I6I4', now, #entries) .. entries
end

-- Where nothing is refused, the oldest tick and the sum are all that a node needs.
local function brief_reading(now, size, oldest, used)
  return pack(size == 8 and '<I6I4I4I4' or '<I6I4I6I4', now, size, oldest, used)
end

-- `limits` is " plan=limit plan=limit".
local function under_plan(limits)
  local _, last = string.find(limits, ' ' .. plan .. '=', 1, true)
  return last and tonumber(string.match(limits, '^%d+', last + 1))
end

local tier_limits = {}
local function under_tier()
  local limit = tier_limits[spend]
  if limit then return limit end
  local high, low = halves(spend == '' and '0' or spend)
  for at = 1, #tiers, 20 do
    local least_high, least_low, tier_limit = unpack('<ddI4', tiers, at)
    if below(high, low, least_high, least_low) then break end
    limit = tier_limit
  end
  tier_limits[spend] = limit
  return limit
end

-- Charges `left` windows all or nothing, or only reads them unless `fits`. It reads each on the
-- way down, and writes on the way up. Gives 1 if it charged or else 0, the readings, and where the
-- windows end.
local function charge_all(at, left, fits)
  if left == 0 then return fits and 1 or 0, '', at end
  local tick_ms, span, size, lowest, ttl, key, owner, limit, plan_limits, cost, in_node, room, after =
    unpack('<I4BBdI4c0I4c0BI4I4c0I4I4B', request, at)
  if owner >= OF_ACCOUNT then
    key = record .. key
    local granted = plan ~= '' and under_plan(plan_limits)
    if owner == ACCOUNTS_OWN then
      -- Without tiers there may be none. The window is then only read.
      limit = custom or granted or under_tier()
    else
      limit = granted or limit
    end
  end
  local value, from, used, stamp, now, oldest, current =
    read(key, call('GET', key), tick_ms, span, size, lowest, ttl)
  local admitted, readings, ends =
    charge_all(after, left - 1, fits and (not limit or used + in_node + cost <= limit))
  -- The node keeps a charge for which there is no room.
  if admitted == 0 or not limit or not (room == PLENTY or room == SHORT and oldest) then
    return admitted, reading(now, sub(value, from)) .. readings, ends
  end

  -- What is admitted is within a limit, so nothing saturates.
  local kept = current and #value - size or #value
  local tail = pack(ENTRY[size], now, (current or 0) + cost)
  write(key, ttl, value, from, kept, tail, used + cost, stamp, current)
  if wants_counts == 0 then
    return admitted, brief_reading(now, size, oldest or now, used + cost) .. readings, ends
  end
  return admitted, reading(now, sub(value, from, kept) .. tail) .. readings, ends
end

local function decide()
  local charges, addresses, at
  charges, wants_counts, addresses, at = unpack('<BBB', request)
  local passed, of_address, rest = charge_all(at, addresses, charges == 1)
  if passed == 0 and charges == 1 then return pack('<Bc0', 0, of_address) end

  local entry, key_id, assumed_plan, windows, name, stored
  entry, record, key_id, spend, custom, plan, assumed_plan, windows, at =
    unpack('<I4c0I4c0I4c0I4c0I4c0I4c0I4c0I4', request, rest)
  -- With the entry of a key, which only a single server can follow, `record` lacks the name.
  if entry ~= '' then
    entry = call('GET', entry)
    if not entry or sub(entry, 1, 1) ~= '+' then return pack('<Bc0', passed, of_address) end
    name = sub(entry, 2)
    record = record .. name .. '}'
  end
  if record == '' then
    stored = {}
  else
    stored = call('HMGET', record, 'spend', 'rpm', 'plan', key_id)
    if key_id ~= '' and not stored[4] then return pack('<Bc0', passed, of_address) end
  end
  -- What the host brought comes first. It brings "?" for no override, or no plan.
  local stored_spend, stored_custom, stored_plan = stored[1] or '', stored[2] or '', stored[3] or ''
  if spend == '' then spend = stored_spend end
  if plan == '' then plan = stored_plan end
  custom = tonumber(custom == '' and stored_custom or custom)

  -- A request with the limits of another plan only reads, as `plans.rs` tells.
  local has_limits = assumed_plan == '' or assumed_plan == (plan == '' and '?' or plan)
  local admitted, readings = charge_all(at, windows, passed == 1 and has_limits)
  name = name or ''
  return pack('<Bc0BI4c0I4c0I4c0I4c0c0', passed, of_address, admitted, #name, name,
    #stored_spend, stored_spend, #stored_custom, stored_custom, #stored_plan, stored_plan, readings)
end

local answers = {}
for at = 3, #ARGV do
  request = ARGV[at]
  answers[at - 2] = decide()
end
return { time, answers }
