-- Sets the bit ARGV[1] of the book in KEYS[1], and gives what it was, or -1 if the book is gone.

if redis.call('EXISTS', KEYS[1]) == 0 then return -1 end
return redis.call('SETBIT', KEYS[1], ARGV[1], 1)
