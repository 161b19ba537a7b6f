#!/usr/bin/env bash
# How the files here were written: `write.sh BINARY`, with the `ringlimit` of release 0.1.0.
# They stand for what users have stored, so they are never written anew by a later release.
set -euo pipefail
cd "$(dirname "$0")"
ringlimit=$1
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; rm -r "$scratch"' EXIT
port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

"$ringlimit" check-policy - >policy.toml <<'END'
strict = true
[ip]
limit = 500
ipv6_prefix = 56
exempt = ["10.0.0.0/8", "2001:db8::1"]
[actions]
cancel = 20
export = 2
END
"$ringlimit" simulate cancel-storm --seed 1 --trace "$scratch/storm.jsonl" >/dev/null
"$ringlimit" simulate tier-changes --seed 1 --trace "$scratch/tiers.jsonl" >/dev/null
cat "$scratch/storm.jsonl" "$scratch/tiers.jsonl" | gzip -9n >trace.jsonl.gz
"$ringlimit" replay trace.jsonl.gz --policy policy.toml --decisions - | gzip -9n >decisions.jsonl.gz

cat >"$scratch/accounts.csv" <<'END'
account,key,spend,rpm
acme,acme-live,1250.50,
acme,acme-leaked,,
globex,globex-live,,5000
{Zoë} & co,zoe-live,10,
END

# Fills a store, and kills its server.
fill() {
    "$ringlimit" import "$scratch/accounts.csv" "$@"
    local front=127.0.0.1:$(port) admin=127.0.0.1:$(port)
    RINGLIMIT_ADMIN_TOKEN=token "$ringlimit" serve "$@" --listen "$front" --admin "$admin" &
    local server=$!
    send() { curl -fsS -o /dev/null -H 'Authorization: Bearer token' -X "$1" "$admin$2" ${3:+--json "$3"}; }
    until send GET /healthz; do sleep 0.1; done
    send POST /accounts/acme/keys '{"key": "acme-added"}'
    send DELETE "/keys/$(printf %s acme-leaked | sha256sum | cut -c-64)"
    send POST /accounts/acme/ledger '{"id": "evt-1", "kind": "delivery", "amount": "12.50000001"}'
    send POST /accounts/acme/ledger '{"id": "evt 2", "kind": "refund", "amount": "300"}'
    send POST /accounts/initech/ledger '{"id": "evt-1", "kind": "total", "amount": "92233720368.54775807"}'
    send PUT /accounts/initech/override '{"rpm": 0}'
    for pause in 0 0 1 0 1; do
        sleep $pause
        curl -fsS -o /dev/null "$front/?key=acme-live&action=cancel"
    done
    kill -KILL $server
    wait $server || true
}

# The server leaves its latest writes in the log beside the file.
fill --db "$scratch/accounts.db"
cp "$scratch/accounts.db" "$scratch/accounts.db-wal" .

redis=$(port)
redis-server --bind 127.0.0.1 --port "$redis" --save '' --dir "$scratch" >/dev/null &
until redis-cli -p "$redis" ping; do sleep 0.1; done
fill --redis "redis://127.0.0.1:$redis"
# Every key, as the command that makes it again.
redis-cli -p "$redis" --raw eval "
local function quoted(text)
  return '\"' .. text:gsub('[^%w :{}&.+-]', function(byte) return ('\\\\x%02x'):format(byte:byte()) end) .. '\"'
end
local keys, lines = redis.call('KEYS', '*'), {}
table.sort(keys)
for _, key in ipairs(keys) do
  local is_hash = redis.call('TYPE', key).ok == 'hash'
  local words = { is_hash and 'HSET' or 'SET', quoted(key) }
  for _, value in ipairs(is_hash and redis.call('HGETALL', key) or { redis.call('GET', key) }) do
    words[#words + 1] = quoted(value)
  end
  lines[#lines + 1] = table.concat(words, ' ')
end
return lines" 0 >redis.txt
