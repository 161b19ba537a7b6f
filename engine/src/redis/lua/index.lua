-- Adds the names in ARGV to the index of accounts, which lasts as long as a listing may take.

for _, name in ipairs(ARGV) do redis.call('ZADD', KEYS[1], 0, name) end
redis.call('EXPIRE', KEYS[1], 86400)
