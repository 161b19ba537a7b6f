groups:
  - name: ringlimit
    rules:
      - alert: RinglimitCannotDecide
        expr: >-
          sum by (job) (rate(ringlimit_requests_total{outcome="unavailable"}[5m]))
          / sum by (job) (rate(ringlimit_requests_total[5m])) > 0.01
        for: 2m
        labels: { severity: page }
        annotations:
          summary: Over 1% of requests get a 503, because Redis or the key service is down.
      - alert: RinglimitRedisDown
        expr: ringlimit_redis_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Redis cannot decide, so this node follows --on-outage.
      - alert: RinglimitShedsLoad
        expr: increase(ringlimit_shed_total[5m]) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Clients are turned away. Raise --max-memory or --max-connections, or add a node.
      - alert: RinglimitKeyServiceFails
        expr: increase(ringlimit_key_lookups_total{result="failed"}[2m]) > 0
        for: 3m
        labels: { severity: page }
        annotations:
          summary: The key service fails. Known keys work until --auth-stale has passed.
      - alert: RinglimitDecidesSlowly
        expr: histogram_quantile(0.99, rate(ringlimit_decision_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: One decision in a hundred takes over 100 ms.
      - alert: RinglimitChargesUnsent
        expr: ringlimit_oldest_unsent_seconds > 1
        for: 2m
        labels: { severity: ticket }
        annotations:
          summary: Redis has not confirmed this node's charges for over a second.
      - alert: RinglimitPolicyRefused
        expr: ringlimit_policy_stale == 1
        labels: { severity: ticket }
        annotations:
          summary: The last policy was refused, so an older one is in force.
      - alert: RinglimitPoliciesDiffer
        expr: count by (job) (count by (job, sha256) (ringlimit_policy_info)) > 1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: The nodes have different policies.
      - alert: RinglimitTableFull
        expr: >-
          increase(ringlimit_overflowed_requests_total[10m]) > 0
          or increase(ringlimit_limit_overflowed_total[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: A full table forgets keys. Raise --max-addresses, or the limit's max_keys.
      - alert: RinglimitBadQuestions
        expr: increase(ringlimit_bad_questions_total[5m]) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Questions get an error and no decision, so a gateway may let them pass. Standard error says why.
      - alert: RinglimitUnknownPlan
        expr: increase(ringlimit_unknown_plans_total[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: The key service names a plan that the policy lacks.
      - alert: RinglimitCannotSave
        expr: increase(ringlimit_window_save_failures_total[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: Windows cannot be saved, so a restart would give everyone a fresh quota.
      - alert: RinglimitLogDropsLines
        expr: increase(ringlimit_dropped_lines_total[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: The log is too slow, or its disk is full.
