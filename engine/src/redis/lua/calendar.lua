-- A calendar quota is the usage of one period. Only the node knows the calendar, so it sends the
-- seconds at which the coming periods end.

-- The usage, the seconds at which its period ends and at which that was first charged, and the
-- number of the last change of the billing day that it knows.
local LAYOUT = '<dddd'
-- An excess saturates here.
local MOST = 1e13

local function write(key, spare_ttl, used, ends, opened, known)
  store(key, pack(LAYOUT, used, ends, opened, known), math.max(ends - seconds, 0) + spare_ttl)
end

local function first_from(second, period_ends)
  for at = 1, #period_ends, 8 do
    local period_end = unpack('<d', period_ends, at)
    if period_end >= second then return period_end end
  end
end

-- Each change of the billing day that came during the period moves its end to a new billing day.
local function catch_up(ends, opened, known, changes)
  local at = 1
  while at <= #changes do
    local number, second, period_ends
    number, second, period_ends, at = unpack('<ddI4c0', changes, at)
    if number > known and opened <= second and second < ends then
      ends = first_from(ends, period_ends) or ends
    end
  end
  return ends
end

-- Gives the usage, the end and the opening of the period that counts now, and whether those are a
-- stored period's that has moved.
local function read(value, period_ends, changes)
  local present_end, next_end = unpack('<dd', period_ends)
  if not value then return 0, present_end, seconds end
  local used, stored_end, opened, known = unpack(LAYOUT, value)
  -- Only billing has more than two ends. A period that holds nothing follows a new day at once.
  if used == 0 and #period_ends > 16 then return 0, present_end, seconds end
  local ends = catch_up(stored_end, opened, known, changes)
  if ends <= seconds then return 0, present_end, seconds end
  -- A clock that is a little behind leaves the period as it is. One that was far ahead does not.
  ends = opened < next_end and first_from(ends, period_ends)
  if not ends then return used, present_end, seconds, true end
  return used, ends, opened, ends ~= stored_end
end

-- The reading is the end of the period, and its usage.
CHARGE[3] = function(key, limit, list, at, ...)
  local spare_ttl, cost, in_node, may_write, period_ends, latest, changes, after =
    unpack('<I4ddBI4c0dI4c0', list, at)
  local value = call('GET', key)
  local used, ends, opened, has_moved = read(value, period_ends, changes)
  local outcome, readings = go_on(list, after, used + in_node + cost <= limit, value, ...)
  if outcome == STORED then used = used + cost end
  if outcome == STORED or has_moved and may_write == 1 then write(key, spare_ttl, used, ends, opened, latest) end
  return level(outcome, ends, used) .. readings
end

-- A change comes with the end of its period, and counts only there.
ADJUST[3] = function(key, value, list, at, counts)
  local used, ends, opened, known, is_changed = 0, 0, 0, 0, false
  if value then used, ends, opened, known = unpack(LAYOUT, value) end
  local spare_ttl, changes
  spare_ttl, changes, at = unpack('<I4I4', list, at)
  for _ = 1, changes do
    local its_end, amount
    its_end, amount, at = unpack('<dd', list, at)
    local is_charged_now = amount > 0 and its_end > seconds
    if counts and is_charged_now and ends <= seconds then used, ends, opened = 0, its_end, seconds end
    if counts and (is_charged_now or ends > 0 and its_end > opened) then
      used, is_changed = math.max(math.min(used + amount, MOST), 0), true
    end
  end
  if is_changed then write(key, spare_ttl, used, ends, opened, known) end
  return at, '', level(NOT_MADE, ends, used)
end
