# For Prometheus' rule_files, or as the spec of a PrometheusRule.
# Where one Prometheus holds several clusters, add their label to each `by` and `on`.
groups:
  - name: warmpool
    rules:
      # The wait lets a pool refill after a user has taken its last start.
      - alert: WarmpoolNoWarmStart
        expr: >-
          max by (pool, start) (warmpool_warm_starts{served="true"}) == 0
          unless on (pool) warmpool_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} has no warm start for {{ $labels.start }}"
          description: "Run: kubectl warmpool status {{ $labels.pool }}"

      - alert: WarmpoolUsersWaiting
        expr: max by (pool) (warmpool_waiting_pods) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Users are waiting for a node of pool {{ $labels.pool }}"
          description: "Run: kubectl warmpool status {{ $labels.pool }}"

      - alert: WarmpoolDoctorError
        expr: max by (id) (warmpool_findings{severity="error"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The check {{ $labels.id }} fails"
          description: "Run: kubectl warmpool doctor --only {{ $labels.id }}"

      # An unknown figure is absent, so in the next two cases the alerts above cannot fire.
      - alert: WarmpoolAgentAbsent
        expr: absent(warmpool_unread)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No agent is scraped, so schedules may not be followed"

      - alert: WarmpoolAgentCannotRead
        expr: min(warmpool_unread) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The agent cannot read all that it needs"
