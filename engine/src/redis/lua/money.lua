-- An amount is a string of up to 19 digits, and a Lua number is exact to 15. So amounts are
-- compared in two halves, and added only by HINCRBY.

local function halves(amount)
  if #amount <= 9 then return 0, tonumber(amount) end
  return tonumber(string.sub(amount, 1, -10)), tonumber(string.sub(amount, -9))
end

local function below(high, low, other_high, other_low)
  return high < other_high or (high == other_high and low < other_low)
end
