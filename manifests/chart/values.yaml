image:
  # No image is published. Build one from the Dockerfile, and name it here.
  repository: localhost/jobferry
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One acts, and the others stand by.
replicas: 2

# Serve only the release's namespace, with a Role. ClusterBatchBackends are then not used.
singleNamespace: false
# Serve only these namespaces, with rights in them alone. By default, all.
namespaces: []

# Further flags of `jobferry operator`.
extraArgs: []
# text or json.
logFormat: json

crds:
  # They stay when the release is removed.
  install: true

userRoles:
  # ClusterRoles for users and viewers, which aggregate to edit and view.
  create: true

# The pods' port. The control plane must be able to reach it, which private clusters often allow only for 10250.
port: 8080

# These groups may reach the operator's port through the API server, which `jobferry logs` and `cp` need.
# Reading a job also takes a JobAccess in its namespace.
proxyGroups: []

virtualNodes:
  # Offer a Node for each ClusterBatchBackend with virtualNode. It adds rights over Nodes and pods' status.
  enabled: false
  # Where the API server reads pods' logs. Most clusters let it reach this port of any address.
  port: 10250
  # Let the operator approve its own serving certificate. That right covers a certificate for any name.
  approveCertificate: false
monitoring:
  # A ServiceMonitor and a PrometheusRule. They need the Prometheus operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects those two.
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard: false

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []
