-- Gives the settings of the nodes that are running. Where there are none, they are this node's.

local fleet = redis.call('GET', KEYS[1]) or ARGV[1]
if fleet == ARGV[1] then redis.call('SET', KEYS[1], fleet, 'EX', ARGV[2]) end
return fleet
