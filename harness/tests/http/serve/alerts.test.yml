# For `promtool test rules`. All is well for 20 minutes, and then everything goes wrong.
rule_files: [../../../../docs/recipes/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'ringlimit_requests_total{outcome="admitted"}', values: '0+100x40' }
      - { series: 'ringlimit_requests_total{outcome="unavailable"}', values: '0x20 0+5x20' }
      - { series: 'ringlimit_redis_up', values: '1x20 0x20' }
      - { series: 'ringlimit_shed_total', values: '0x20 0+1x20' }
      - { series: 'ringlimit_key_lookups_total{result="failed"}', values: '0x20 0+1x20' }
      - { series: 'ringlimit_decision_seconds_bucket{le="0.05"}', values: '0+100x20 2000x20' }
      - { series: 'ringlimit_decision_seconds_bucket{le="0.25"}', values: '0+100x41' }
      - { series: 'ringlimit_decision_seconds_bucket{le="+Inf"}', values: '0+100x41' }
      - { series: 'ringlimit_oldest_unsent_seconds', values: '0.1x20 3x20' }
      - { series: 'ringlimit_policy_stale', values: '0x20 1x20' }
      - { series: 'ringlimit_policy_info{sha256="old"}', values: '1x40' }
      - { series: 'ringlimit_policy_info{sha256="new"}', values: '_x20 1x20' }
      - { series: 'ringlimit_limit_overflowed_total', values: '0x20 0+1x20' }
      - { series: 'ringlimit_bad_questions_total', values: '0x20 0+1x20' }
      - { series: 'ringlimit_unknown_plans_total', values: '0x20 0+1x20' }
      - { series: 'ringlimit_window_save_failures_total', values: '0x20 0+1x20' }
      - { series: 'ringlimit_dropped_lines_total', values: '0x20 0+1x20' }
    promql_expr_test:
      - { eval_time: 19m, expr: ALERTS, exp_samples: [] }
      - eval_time: 40m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="RinglimitCannotDecide"}', value: 1 }
          - { labels: '{alertname="RinglimitRedisDown"}', value: 1 }
          - { labels: '{alertname="RinglimitShedsLoad"}', value: 1 }
          - { labels: '{alertname="RinglimitKeyServiceFails"}', value: 1 }
          - { labels: '{alertname="RinglimitDecidesSlowly"}', value: 1 }
          - { labels: '{alertname="RinglimitChargesUnsent"}', value: 1 }
          - { labels: '{alertname="RinglimitPolicyRefused"}', value: 1 }
          - { labels: '{alertname="RinglimitPoliciesDiffer"}', value: 1 }
          - { labels: '{alertname="RinglimitTableFull"}', value: 1 }
          - { labels: '{alertname="RinglimitBadQuestions"}', value: 1 }
          - { labels: '{alertname="RinglimitUnknownPlan"}', value: 1 }
          - { labels: '{alertname="RinglimitCannotSave"}', value: 1 }
          - { labels: '{alertname="RinglimitLogDropsLines"}', value: 1 }
