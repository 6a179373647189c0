rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: A healthy operator raises nothing, even with an idle backend that is seldom polled
  interval: 1m
  input_series:
  - {series: 'jobferry_leader{pod="a"}', values: 1x90}
  - {series: 'jobferry_leader{pod="b"}', values: 0x90}
  - {series: 'jobferry_backend_ready{backend="hpc",reason="Ready"}', values: 1x90}
  - {series: 'jobferry_last_poll_age_seconds{backend="hpc"}', values: 400x90}
  - {series: 'jobferry_poll_interval_seconds{backend="hpc"}', values: 30x90}
  - {series: 'jobferry_live_attempts{backend="hpc"}', values: 0x90}
  - {series: 'jobferry_jobs{backend="hpc",reason="Queued"}', values: 9x90}
  - {series: 'jobferry_jobs_finished_total{backend="hpc",reason="Error"}', values: 0+1x90}
  - {series: 'jobferry_work_queue_depth{queue="jobs"}', values: 5000x5 0x84}
  promql_expr_test:
  - {expr: 'max_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}
- name: Each trouble raises its alert
  interval: 1m
  input_series:
  - {series: 'jobferry_leader{pod="a"}', values: 0x90}
  - {series: 'jobferry_backend_ready{backend="hpc",reason="Unreachable"}', values: 0x80 stale}
  - {series: 'jobferry_backend_ready{backend="hpc",reason="SchedulerDown"}', values: _x81 0x9}
  - {series: 'jobferry_last_poll_age_seconds{backend="hpc"}', values: 0+60x90}
  - {series: 'jobferry_poll_interval_seconds{backend="hpc"}', values: 30x90}
  - {series: 'jobferry_live_attempts{backend="hpc"}', values: 3x90}
  - {series: 'jobferry_jobs{backend="hpc",reason="Unschedulable"}', values: 1x90}
  - {series: 'jobferry_jobs_finished_total{backend="hpc",reason="Lost"}', values: 0x60 1x29}
  - {series: 'jobferry_work_queue_depth{queue="jobs"}', values: 5000x90}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 85m
    exp_samples:
    - {labels: '{alertname="JobferryHasNoLeader"}', value: 1}
    - {labels: '{alertname="JobferryBackendNotReady"}', value: 1}
    - {labels: '{alertname="JobferryPollsOverdue"}', value: 1}
    - {labels: '{alertname="JobferryJobsLost"}', value: 1}
    - {labels: '{alertname="JobferryJobsStuck"}', value: 1}
    - {labels: '{alertname="JobferryFallsBehind"}', value: 1}
- name: A lost login raises its alert within minutes, for a backend and for one team's account
  interval: 1m
  input_series:
  - {series: 'jobferry_backend_ready{backend="hpc",backend_namespace="lab",reason="LoginRequired"}', values: 0x9}
  - {series: 'jobferry_account_ready{backend="big",account_namespace="a",reason="LoginRequired"}', values: 0x9}
  - {series: 'jobferry_account_ready{backend="big",account_namespace="b",reason="Ready"}', values: 1x9}
  promql_expr_test:
  - expr: count by (backend, account_namespace) (ALERTS{alertname="JobferryLoginRequired",alertstate="firing"})
    eval_time: 4m
    exp_samples:
    - {labels: '{backend="hpc"}', value: 1}
    - {labels: '{backend="big",account_namespace="a"}', value: 1}
- name: An operator that is gone is noticed
  interval: 1m
  input_series:
  - {series: jobferry_leader, values: 1x2 stale}
  alert_rule_test:
  - alertname: JobferryHasNoLeader
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of the operator acts. Jobs run on, but their status stands still.
