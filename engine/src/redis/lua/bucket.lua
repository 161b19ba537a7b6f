-- A bucket is the time at which it is full again. The node works out what a charge takes to refill
-- and how much the bucket holds, so this only adds and compares, in seconds and nanoseconds.
--
-- A batch brings its charges late. Those from before the bucket was last full may have been
-- refilled already, so they refuse nobody. They are its `doubt`, and only put off the next time
-- that it counts as full.

-- The time, the doubt, and in milliseconds when it was last full and last written.
local LAYOUT = '<dI4ddd'
-- Ten years, in seconds.
local LONGEST_REFILL = 316224000
-- Longer than a batch takes to come.
local SPARE_TTL = 4

local function of_millis(millis)
  return (millis - millis % 1000) / 1000, millis % 1000 * 1e6
end

local function write(key, high, low, doubt, since)
  local ttl = math.ceil(math.max(high - seconds + doubt / 1e9, 0)) + SPARE_TTL
  store(key, pack(LAYOUT, high, low, doubt, since, time), ttl)
end

local function read(key, value)
  if not value then return 0, 0, 0, 0 end
  local high, low, doubt, since, written = unpack(LAYOUT, value)
  if time < written then
    -- The clock was set back, and the bucket would stand still until it had caught up.
    local back_high, back_low = of_millis(written - time)
    high, low = carried(high - back_high, low - back_low)
    since = since - (written - time)
    write(key, high, low, doubt, since)
  end
  return high, low, doubt, since
end

-- The time that it takes to be full.
local function debt(high, low)
  if below(high, low, seconds, nanos) then return 0, 0 end
  return carried(high - seconds, low - nanos)
end

-- Adds a charge that was made at some time up to now.
local function add(high, low, doubt, since, made_high, made_low, cost_high, cost_low)
  local made = made_high * 1000 + (made_low - made_low % 1e6) / 1e6
  if (made_high - high) * 1e9 + (made_low - low) > doubt then
    high, low, doubt, since = made_high, made_low, 0, made
  elseif made < since then
    return high, low, doubt + cost_high * 1e9 + cost_low, since
  end
  high, low = carried(high + cost_high, low + cost_low)
  if below(seconds + LONGEST_REFILL, nanos, high, low) then high, low = seconds + LONGEST_REFILL, nanos end
  return high, low, doubt, since
end

-- The charge fits if the debt is at most the node's `most`. The reading is the debt.
CHARGE[2] = function(key, _, list, at, ...)
  local cost_high, cost_low, most_high, most_low, after = unpack('<dddd', list, at)
  local value = call('GET', key)
  local high, low, doubt, since = read(key, value)
  local outcome, readings = go_on(list, after, not below(most_high, most_low, debt(high, low)), value, ...)
  if outcome == STORED then
    high, low, doubt, since = add(high, low, doubt, since, seconds, nanos, cost_high, cost_low)
    write(key, high, low, doubt, since)
  end
  return level(outcome, debt(high, low)) .. readings
end

-- A charge comes with the time at which it was made. What is given back comes with the time at
-- which its charge left the bucket full, and is at most the time until then.
ADJUST[2] = function(key, value, list, at, counts)
  local high, low, doubt, since = read(key, value)
  local changes
  changes, at = unpack('<I4', list, at)
  for _ = 1, changes do
    local is_charge, mark_high, mark_low, by_high, by_low
    is_charge, mark_high, mark_low, by_high, by_low, at = unpack('<Bdddd', list, at)
    if counts and is_charge == 1 then
      if below(seconds, nanos, mark_high, mark_low) then mark_high, mark_low = seconds, nanos end
      high, low, doubt, since = add(high, low, doubt, since, mark_high, mark_low, by_high, by_low)
      value = true
    elseif counts then
      local left_high, left_low = debt(mark_high, mark_low)
      if below(left_high, left_low, by_high, by_low) then by_high, by_low = left_high, left_low end
      high, low = carried(high - by_high, low - by_low)
    end
  end
  if counts and changes > 0 and value then write(key, high, low, doubt, since) end
  return at, '', level(NOT_MADE, debt(high, low))
end
