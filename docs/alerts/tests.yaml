# promtool test rules tests.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: no warm start, unless paused, not served, or refilled in time
    interval: 1m
    input_series:
      - { series: 'warmpool_warm_starts{pool="a/empty", start="lab", served="true", instance="1"}', values: 0x30 }
      - { series: 'warmpool_warm_starts{pool="a/empty", start="lab", served="true", instance="2"}', values: 0x30 }
      - { series: 'warmpool_warm_starts{pool="a/resting", start="lab", served="true"}', values: 0x30 }
      - { series: 'warmpool_warm_starts{pool="a/other", start="gpu", served="false"}', values: 0x30 }
      - { series: 'warmpool_warm_starts{pool="a/refilled", start="lab", served="true"}', values: 0x9 5x20 }
      - { series: 'warmpool_paused{pool="a/empty"}', values: 0x30 }
      - { series: 'warmpool_paused{pool="a/resting"}', values: 1x30 }
    alert_rule_test:
      - { eval_time: 14m, alertname: WarmpoolNoWarmStart, exp_alerts: [] }
      - eval_time: 16m
        alertname: WarmpoolNoWarmStart
        exp_alerts:
          - exp_labels: { severity: warning, pool: a/empty, start: lab }
            exp_annotations:
              summary: Pool a/empty has no warm start for lab
              description: "Run: kubectl warmpool status a/empty"

  - name: users who wait longer than a node takes, and errors that last
    interval: 1m
    input_series:
      - { series: 'warmpool_waiting_pods{pool="a/stuck"}', values: 2x30 }
      - { series: 'warmpool_waiting_pods{pool="a/slow"}', values: 1x6 0x23 }
      - { series: 'warmpool_findings{id="cpa-config", severity="error"}', values: 1x30 }
      - { series: 'warmpool_findings{id="cpa-rbac", severity="error"}', values: 0x30 }
      - { series: 'warmpool_findings{id="image-pull-slow", severity="info"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 11m
        alertname: WarmpoolUsersWaiting
        exp_alerts:
          - exp_labels: { severity: warning, pool: a/stuck }
            exp_annotations:
              summary: Users are waiting for a node of pool a/stuck
              description: "Run: kubectl warmpool status a/stuck"
      - eval_time: 11m
        alertname: WarmpoolDoctorError
        exp_alerts:
          - exp_labels: { severity: warning, id: cpa-config }
            exp_annotations:
              summary: The check cpa-config fails
              description: "Run: kubectl warmpool doctor --only cpa-config"

  - name: an agent that goes blind, and then away
    interval: 1m
    input_series:
      - { series: warmpool_unread, values: 0x4 1x20 stale }
    alert_rule_test:
      - { eval_time: 15m, alertname: WarmpoolAgentCannotRead, exp_alerts: [] }
      - { eval_time: 22m, alertname: WarmpoolAgentAbsent, exp_alerts: [] }
      - eval_time: 22m
        alertname: WarmpoolAgentCannotRead
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: The agent cannot read all that it needs }
      - eval_time: 33m
        alertname: WarmpoolAgentAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No agent is scraped, so schedules may not be followed" }
