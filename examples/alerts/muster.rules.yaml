# Prometheus alert rules. docs/operating.md says what to do about each.
groups:
  - name: muster
    rules:
      - alert: MusterGroupStuck
        expr: max by (group) (muster_group_health{health="stuck"}) == 1
        for: 2m
        labels: { severity: page }
        annotations:
          summary: '{{ $labels.group }} is stuck. muster status names the record and the error.'
      - alert: MusterGroupBehind
        expr: max by (group) (muster_group_health{health="behind"}) == 1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: 'The lag of {{ $labels.group }} has been growing for 15 minutes.'
      - alert: MusterLagUnknown
        expr: max by (group) (muster_group_health{health=~"unknown|waiting"}) == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: 'The lag of {{ $labels.group }} cannot be read. Run muster check.'
      - alert: MusterObserverMissing
        expr: absent(muster_group_health)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: 'No worker is running the observer, so sleeping groups will not wake.'
      - alert: MusterDeadLetters
        expr: sum by (group) (increase(muster_dead_letters_total[10m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: '{{ $labels.group }} has new dead letters. Run muster dlq list.'
      - alert: MusterCollectorsEvicted
        expr: sum by (group) (increase(muster_rebalances_total{kind="lost"}[15m])) > 2
        labels: { severity: ticket }
        annotations:
          summary: 'Collectors of {{ $labels.group }} keep falling silent for longer than failoverAfter.'
