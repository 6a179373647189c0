apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: jobferry
  labels: {app.kubernetes.io/name: jobferry, app.kubernetes.io/instance: jobferry}
spec:
  groups:
  - name: jobferry
    rules:
    - alert: JobferryHasNoLeader
      expr: max by (namespace, service) (jobferry_leader) == 0 or absent(jobferry_leader)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No replica of the operator acts. Jobs run on, but their status stands still.
    - alert: JobferryBackendNotReady
      expr: max by (backend, backend_namespace) (jobferry_backend_ready) == 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Backend {{ $labels.backend }} takes no jobs. Its Ready condition says why.
    - alert: JobferryLoginRequired
      expr: >-
        max by (backend, backend_namespace, account_namespace)
        ({__name__=~"jobferry_(backend|account)_ready", reason=~"LoginRequired|OneTimePasswordRequired"}) == 0
      for: 2m
      labels: {severity: warning}
      annotations:
        summary: Backend {{ $labels.backend }} waits for `jobferry login`. Its jobs run on, but their status stands still.
    - alert: JobferryPollsOverdue
      expr: >-
        jobferry_last_poll_age_seconds > 10 * jobferry_poll_interval_seconds and jobferry_live_attempts > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Backend {{ $labels.backend }} has live jobs and no recent listing.
    - alert: JobferryJobsLost
      expr: sum by (backend, reason) (increase(jobferry_jobs_finished_total{reason=~"Lost|NodeLost"}[1h])) > 0
      labels: {severity: warning}
      annotations:
        summary: Jobs on {{ $labels.backend }} ended as {{ $labels.reason }} in the last hour.
    - alert: JobferryJobsStuck
      expr: >-
        sum by (backend, reason)
        (jobferry_jobs{reason=~"BackendNotFound|MissingReference|Submitting|Unschedulable"}) > 0
      for: 1h
      labels: {severity: info}
      annotations:
        summary: There have been jobs that wait as {{ $labels.reason }} for an hour.
    - alert: JobferryFallsBehind
      expr: max by (queue) (jobferry_work_queue_depth) > 1000
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The operator's queue of {{ $labels.queue }} does not drain.
