#!/usr/bin/env bash
# How the files here were written: `write.sh BINARY`, with the `ringlimit` of release 0.2.0.
# They stand for what users have stored, so they are never written anew by a later release.
set -euo pipefail
cd "$(dirname "$0")"
ringlimit=$1
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; rm -r "$scratch"' EXIT
port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

# The output has every default filled in, the tiers too.
"$ringlimit" check-policy - >policy.toml <<'END'
ip = { limit = 500, ipv6_prefix = 56 }
limits = [
  { name = "daily", limit = 1000, per = "1d", by = ["account"], headers = true },
  { name = "burst", limit = 20, per = "6s", by = ["account"] },
  { name = "address", limit = 500, per = "1h", by = ["address"] },
  { name = "model", limit = 60, per = "15m", by = ["model"], actions = ["chat"] },
  { name = "login", limit = 3, per = "15m", by = ["address", "user"], actions = ["login"], required = true },
  { name = "everybody", limit = 100000, per = "31d", by = [] },
  { name = "tokens", limit = 30000, per = "1h", by = ["account"], counts = "tokens" },
  { name = "model-tokens", limit = 20000, per = "1d", by = ["account", "model"], counts = "tokens", headers = true },
  { name = "all-tokens", limit = 40000, per = "60s", by = [], counts = "tokens" },
]
plans.pro = { rpm = 700, limits = { daily = 5000, model-tokens = 90000 } }
attributes = { user = "param:user" }
routes = [
  { path = "/chat/{model}", action = "chat", cost = 2, amounts = { tokens = 400 } },
  { path = "/login", action = "login", public = true },
]
END

python3 - <<'END' | gzip -9n >trace.jsonl.gz
import json, random
random.seed(1)
t = 0
def record(**fields): print(json.dumps({"t": round(t, 2), **fields}))
for n in range(1500):
    t += random.choice([0] * 20 + [0.05] * 20 + [0.7] * 8 + [5, 200])
    ip = random.choice(["203.0.113.7", "203.0.113.8", "2001:db8:0:1::1", "2001:db8:0:2::1"])
    account = random.choice(["acme", "acme", "globex"])
    kind = random.randrange(20)
    if kind == 0:
        record(op="plan", account=account, plan=random.choice(["pro", None]))
    elif kind < 4:
        record(ip=ip, method="POST", path="/login", attributes={"user": random.choice(["al", "bo", ""])})
    elif kind < 7:
        record(ip=ip, account=account, action="cancel", repeat=random.choice([1, 1, 12]))
    else:
        record(ip=ip, account=account, path="/chat/" + random.choice(["alpha", "beta", "gamma"]), id=str(n))
        record(op="settle", id=str(n), amounts={"tokens": random.choice([0, 50, 50, 400, 1500])})
END
"$ringlimit" replay trace.jsonl.gz --policy policy.toml --decisions - 2>/dev/null | gzip -9n >decisions.jsonl.gz

cat >accounts.csv <<'END'
account,key,spend,rpm,plan
acme,acme-live,1250.50,,
acme,acme-leaked,,,
globex,globex-live,,5000,
{Zoë} & co,zoe-live,10,,
hooli,hooli-live,,,pro
umbrella,,,,retired
END

# An API that settles the tokens that a request's header names.
upstream=$(port)
python3 - "$upstream" 2>/dev/null <<'END' &
import http.server, sys
class Api(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        if self.headers["Tokens"]: self.send_header("X-RateLimit-Settle", "tokens=" + self.headers["Tokens"])
        self.send_header("Content-Length", "0")
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Api).serve_forever()
END
until curl -fs "127.0.0.1:$upstream"; do sleep 0.1; done

# Fills a store, and leaves its server running.
fill() {
    "$ringlimit" import accounts.csv "$1" "$2"
    local front=127.0.0.1:$(port) admin=127.0.0.1:$(port)
    RINGLIMIT_ADMIN_TOKEN=token "$ringlimit" serve "$@" --listen "$front" --admin "$admin" \
        --policy policy.toml --upstream "http://127.0.0.1:$upstream" --trusted-proxy 127.0.0.1 &
    server=$!
    send() { curl -fsS -o /dev/null -H 'Authorization: Bearer token' -X "$1" "$admin$2" ${3:+--json "$3"}; }
    until send GET /healthz; do sleep 0.1; done
    send POST /accounts/acme/keys '{"key": "acme-added"}'
    send DELETE "/keys/$(printf %s acme-leaked | sha256sum | cut -c-64)"
    send POST /accounts/acme/ledger '{"id": "evt-1", "kind": "delivery", "amount": "12.50000001"}'
    send POST /accounts/acme/ledger '{"id": "evt 2", "kind": "refund", "amount": "300"}'
    send POST /accounts/initech/ledger '{"id": "evt-1", "kind": "total", "amount": "92233720368.54775807"}'
    send PUT /accounts/initech/override '{"rpm": 0}'
    send PUT /accounts/initech/plan '{"plan": "pro"}'
    ask() { curl -sS -o /dev/null -H "X-Forwarded-For: $1" "$front$2" ${3:+-H "Tokens: $3"}; }
    for pause in 0 0 1 0 1; do
        sleep $pause
        ask 127.0.0.1 '/?key=acme-live&action=cancel'
        ask 203.0.113.7 '/login?user=al'
    done
    ask 203.0.113.7 /login
    ask 203.0.113.7 '/?key=acme-leaked'
    ask 203.0.113.7 '/chat/alpha?key=acme-live' 50
    ask 203.0.113.7 '/chat/beta?key=acme-live'
    ask 2001:db8:0:1::1 '/chat/alpha?key=hooli-live' 70000
    ask 2001:db8:0:2::1 '/chat/alpha?key=hooli-live'
    sleep 0.2
}

fill --db "$scratch/accounts.db" --log "$scratch/log.jsonl" --log-all
# As after a crash, the latest writes are in the log beside the file.
cp "$scratch/accounts.db" "$scratch/accounts.db-wal" .
kill $server
wait $server
cp "$scratch/accounts.db.windows" "$scratch/log.jsonl" .
"$ringlimit" replay log.jsonl --policy policy.toml --accounts accounts.csv --decisions log-decisions.jsonl

redis=$(port)
redis-server --bind 127.0.0.1 --port "$redis" --save '' --dir "$scratch" >/dev/null &
until redis-cli -p "$redis" ping; do sleep 0.1; done
fill --redis "redis://127.0.0.1:$redis"
# Redis's clock in milliseconds, and then every key as the command that makes it again.
redis-cli -p "$redis" --raw eval "local time = redis.call('TIME') return time[1] * 1000 + time[2] / 1000" 0 >redis-time.txt
redis-cli -p "$redis" --raw eval "
local function quoted(text)
  return '\"' .. text:gsub('[^%w :{}&.+_-]', function(byte) return ('\\\\x%02x'):format(byte:byte()) end) .. '\"'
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
kill $server
wait $server
