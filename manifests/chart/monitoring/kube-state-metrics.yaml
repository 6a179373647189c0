# For --custom-resource-state-config-file. It makes up to nine series for each BatchJob.
kind: CustomResourceStateMetrics
spec:
  resources:
  - groupVersionKind: {group: jobferry.dev, version: v1, kind: BatchJob}
    metricNamePrefix: kube_batchjob
    labelsFromPath:
      namespace: [metadata, namespace]
      name: [metadata, name]
    metrics:
    - name: info
      help: Where the job runs, and why it waits or ended.
      each:
        type: Info
        info:
          labelsFromPath:
            backend: [status, backend]
            reason: [status, reason]
    - name: phase
      help: 1 for the job's phase.
      # A path that a job lacks so far would be an error in the log at each update.
      errorLogV: 10
      each:
        type: StateSet
        stateSet:
          labelName: phase
          path: [status, phase]
          list: [Pending, Queued, Running, Suspended, Succeeded, Failed]
    - name: exit_code
      help: Of a finished job.
      errorLogV: 10
      each:
        type: Gauge
        gauge:
          path: [status, exitCode]
    - name: finish_time
      help: In seconds since 1970.
      errorLogV: 10
      each:
        type: Gauge
        gauge:
          path: [status, finishTime]
