-- Charges a list all or nothing, whatever the kinds of its limits. Each kind's file follows this
-- one, and adds a function to both tables under its number in `shape.rs`.
--
-- CHARGE[kind](key, limit, list, at, ...) reads the rest of its charge at `at`, looks at its key,
-- and calls `go_on`. So keys are read on the way down, and written on the way up. It gives its own
-- reading and then the later ones.
--
-- ADJUST[kind](key, value, list, at, counts) makes changes that no limit can refuse, if `counts`.
-- It gives where they end, and its reading in two parts.
local CHARGE, ADJUST = {}, {}

-- Which charges there is room for, as in `room.rs`.
local PLENTY, SHORT = 0, 1
-- What became of a charge, as in `reading.rs`. A reading begins with it.
local NOT_MADE, STORED, LEFT_TO_NODE = 0, 1, 2

-- A script with accounts sets this. It gives the whole key and the limit of an account's window.
local of_account
-- Whether no reading may be brief.
local wants_counts = false
-- Of the list in hand: whether it was charged, and where it ends.
local admitted, list_end

-- Charges the next `left` of the list, or only reads them unless `fits`. Gives their readings.
local function charge_all(list, at, left, fits)
  if left == 0 then
    admitted, list_end = fits, at
    return ''
  end
  local kind, key, owner, limit, plan_limits, is_shadow, room, after = unpack('<BI4c0BdI4c0BB', list, at)
  if owner > 0 then key, limit = of_account(key, owner, limit, plan_limits) end
  return CHARGE[kind](key, limit, list, after, left, fits, is_shadow == 1, room)
end

-- Takes the rest of the list. Gives what is to become of this charge, and the later readings.
local function go_on(list, at, has_room, exists, left, fits, is_shadow, room)
  local readings = charge_all(list, at, left - 1, fits and (has_room or is_shadow))
  if not (admitted and has_room) then return NOT_MADE, readings end
  return (room == PLENTY or room == SHORT and exists) and STORED or LEFT_TO_NODE, readings
end

-- The reading of every kind but the rolling one.
local function level(outcome, high, low)
  return pack('<Bdd', outcome, high, low)
end
