# promtool test rules muster.rules.test.yaml
rule_files: [muster.rules.yaml]
tests:
  - interval: 1m
    input_series:
      - series: muster_group_health{group="payments",health="stuck"}
        values: 1 1 1 1 stale
      - series: muster_dead_letters_total{group="payments"}
        values: 0 0 1 1
    alert_rule_test:
      - { alertname: MusterGroupStuck, eval_time: 1m }
      - alertname: MusterGroupStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: { group: payments, severity: page }
            exp_annotations:
              summary: payments is stuck. muster status names the record and the error.
      - { alertname: MusterDeadLetters, eval_time: 1m }
      - alertname: MusterDeadLetters
        eval_time: 3m
        exp_alerts:
          - exp_labels: { group: payments, severity: ticket }
            exp_annotations:
              summary: payments has new dead letters. Run muster dlq list.
      - { alertname: MusterObserverMissing, eval_time: 3m }
      - alertname: MusterObserverMissing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: No worker is running the observer, so sleeping groups will not wake.
