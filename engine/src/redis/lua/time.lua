-- The present. Only a host with its own clock sends it, as nanoseconds in ARGV[1].

local call, spread, sub = redis.call, unpack, string.sub
local pack, unpack = struct.pack, struct.unpack

local seconds, nanos
-- Keys expire in real time. Under a host's clock they get a week, which outlasts any run.
local fixed_ttl
if ARGV[1] == '' then
  local clock = call('TIME')
  seconds, nanos = tonumber(clock[1]), clock[2] * 1000
else
  fixed_ttl, seconds, nanos = '604800', halves(ARGV[1])
end
-- In milliseconds.
local time = seconds * 1000 + (nanos - nanos % 1e6) / 1e6

local function store(key, value, ttl)
  call('SET', key, value, 'EX', fixed_ttl or ttl)
end
