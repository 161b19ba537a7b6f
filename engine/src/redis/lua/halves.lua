-- Money and nanoseconds have up to 19 digits, and a Lua number is exact to 15. So they are kept
-- as text or in two halves, of which the lower has nine digits.

local function halves(amount)
  if #amount <= 9 then return 0, tonumber(amount) end
  return tonumber(string.sub(amount, 1, -10)), tonumber(string.sub(amount, -9))
end

local function below(high, low, other_high, other_low)
  return high < other_high or (high == other_high and low < other_low)
end

-- Carries what a sum or a difference has left in the lower half.
local function carried(high, low)
  local rest = low % 1e9
  return high + (low - rest) / 1e9, rest
end
