-- Decides the requests in ARGV[3] and on, as `question.rs` writes them. ARGV[2] holds the tiers.
-- Each request takes the steps that it has: its address, its key, and then its other windows.

local tiers, ACCOUNTS_OWN = ARGV[2], 2
local REFUSED, ADMITTED, MISTAKEN = 0, 1, 2
-- Of the request in hand.
local record, spend, custom, plan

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

function of_account(key, owner, limit, plan_limits)
  local granted = plan ~= '' and under_plan(plan_limits)
  -- Without tiers there may be none.
  if owner == ACCOUNTS_OWN then return record .. key, custom or granted or under_tier() end
  return record .. key, granted or limit
end

local function decide(request)
  local charges, counts, addresses, at = unpack('<BBB', request)
  wants_counts = counts == 1
  local of_address = charge_all(request, at, addresses, charges == 1)
  local passed = admitted and 1 or 0
  if passed == 0 and charges == 1 then return pack('<Bc0', 0, of_address) end

  local entry, key_id, first_custom, last_custom, assumed_plan, assumed_own, from, to, windows, name, stored
  entry, record, key_id, spend, first_custom, last_custom, plan, assumed_plan, assumed_own, from, to, windows, at =
    unpack('<I4c0I4c0I4c0I4c0I4c0I4c0I4c0I4c0I4c0ddI4', request, list_end)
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
    stored = call('HMGET', record, 'spend', 'rpm', 'plan', 'own', key_id)
    if key_id ~= '' and not stored[5] then return pack('<Bc0', passed, of_address) end
  end
  local stored_spend, stored_custom, stored_plan, stored_own =
    stored[1] or '', stored[2] or '', stored[3] or '', stored[4] or ''
  -- The node sends "?" for no override, or no plan.
  if spend == '' then spend = stored_spend end
  if plan == '' then plan = stored_plan end
  custom = tonumber(first_custom ~= '' and first_custom or stored[2] or last_custom)

  -- What the node has worked out holds only under its assumptions, as `assume.rs` tells.
  local verdict, readings = MISTAKEN, ''
  if assumed_own == stored_own and from <= time and time < to
    and (assumed_plan == '' or assumed_plan == (stored[3] or '?'))
  then
    readings = charge_all(request, at, windows, passed == 1)
    verdict = admitted and ADMITTED or REFUSED
  end
  name = name or ''
  return pack('<Bc0BI4c0I4c0I4c0I4c0I4c0c0', passed, of_address, verdict, #name, name, #stored_spend, stored_spend,
    #stored_custom, stored_custom, #stored_plan, stored_plan, #stored_own, stored_own, readings)
end

local answers = {}
for at = 3, #ARGV do answers[at - 2] = decide(ARGV[at]) end
return { seconds, nanos, answers }
