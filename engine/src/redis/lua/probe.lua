-- Does what a decision does: it runs a script, reads the clock and writes.

redis.call('SET', KEYS[1], redis.call('TIME')[1], 'EX', 1)
