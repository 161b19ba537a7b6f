-- The key, the account and its action, all or nothing. `limit` and `stamp` are the action's.
--
-- KEYS are the account, its window and, for a limited action, the action's window. On a single
-- server KEYS[1] may stand alone, and is then the entry of an API key, which names the account.

local tiers, key_id, spend, custom = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local account, window_key, action_key, name = KEYS[1], KEYS[2], KEYS[3], ''
if not window_key then
  local entry = redis.call('GET', KEYS[1])
  if not entry or sub(entry, 1, 1) ~= '+' then return false end
  name = sub(entry, 2)
  account = ARGV[6] .. name .. '}'
  window_key, action_key = account .. ':window', ARGV[7] and account .. ARGV[7]
end

local stored = redis.call('HMGET', account, 'spend', 'rpm', key_id)
if key_id ~= '' and not stored[3] then return false end
if spend == '' then spend = stored[1] or '' end
if custom == '' then custom = stored[2] or 'none' end

local account_limit = tonumber(custom)
if not account_limit then
  local high, low = halves(spend == '' and '0' or spend)
  for at = 1, #tiers, 20 do
    local least_high, least_low, tier_limit = unpack('<ddI4', tiers, at)
    if below(high, low, least_high, least_low) then break end
    account_limit = tier_limit
  end
end

local window, used, from = read(window_key, 0)
local admitted, action = fitting(times, account_limit - used), ''
if action_key then
  local action_used, action_from
  action, action_used, action_from = read(action_key, stamp)
  admitted = fitting(admitted, limit - action_used)
  if admitted > 0 then
    action = charge(action_key, action, action_used, action_from, admitted * cost, stamp)
  end
end
if admitted > 0 then window = charge(window_key, window, used, from, admitted * cost, 0) end
return pack('<I4I4I4c0I4c0I4c0I4c0', admitted, now,
  #window, window, #action, action, #spend, spend, #custom, custom) .. name
