# `make manifests` writes this file from the chart.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "jobferry"
  namespace: "jobferry-system"
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/instance: "jobferry"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "jobferry-operator"
rules:
- {apiGroups: [jobferry.dev], resources: [batchjobs], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [jobferry.dev], resources: [cronbatchjobs], verbs: [list, watch]}
- {apiGroups: [jobferry.dev], resources: [batchbackends], verbs: [list, watch, patch]}
- {apiGroups: [jobferry.dev], resources: [jobaccesses, backendlogins], verbs: [list, watch, delete]}
- {apiGroups: [jobferry.dev], resources: [backendaccounts], verbs: [list, watch, create, delete]}
- apiGroups: [jobferry.dev]
  resources: [batchjobs/status, cronbatchjobs/status, batchbackends/status, jobaccesses/status, backendaccounts/status, backendlogins/status]
  verbs: [update]
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods/log, secrets], verbs: [get]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch]}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
- {apiGroups: [jobferry.dev], resources: [clusterbatchbackends], verbs: [list, watch, patch]}
- {apiGroups: [jobferry.dev], resources: [clusterbatchbackends/status], verbs: [update]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "jobferry-user"
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [jobferry.dev]
  resources: [batchjobs, cronbatchjobs, batchbackends]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- {apiGroups: [jobferry.dev], resources: [jobaccesses], verbs: [get, create, delete]}
- {apiGroups: [jobferry.dev], resources: [backendaccounts], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}
# This counts only where the role is bound in the operator's namespace, or in all.
- {apiGroups: [""], resources: [services/proxy], resourceNames: ["jobferry:http"], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "jobferry-login"
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- {apiGroups: [jobferry.dev], resources: [backendlogins], verbs: [get, create, delete]}
- {apiGroups: [""], resources: [services/proxy], resourceNames: ["jobferry:http"], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "jobferry-viewer"
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [jobferry.dev], resources: [batchjobs, cronbatchjobs, batchbackends, clusterbatchbackends, backendaccounts], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "jobferry-operator"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "jobferry-operator"}
subjects:
- kind: ServiceAccount
  name: "jobferry"
  namespace: "jobferry-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "jobferry-lease", namespace: "jobferry-system"}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "jobferry-proxy", namespace: "jobferry-system"}
rules:
- {apiGroups: [""], resources: [services/proxy], resourceNames: ["jobferry:http"], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "jobferry-lease", namespace: "jobferry-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "jobferry-lease"}
subjects:
- kind: ServiceAccount
  name: "jobferry"
  namespace: "jobferry-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "jobferry-proxy", namespace: "jobferry-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "jobferry-proxy"}
subjects: []
---
apiVersion: v1
kind: Service
metadata:
  name: "jobferry"
  namespace: "jobferry-system"
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/instance: "jobferry"
spec:
  selector:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/instance: "jobferry"
  ports:
  - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "jobferry"
  namespace: "jobferry-system"
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/instance: "jobferry"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: jobferry
      app.kubernetes.io/instance: "jobferry"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jobferry
        app.kubernetes.io/instance: "jobferry"
    spec:
      serviceAccountName: "jobferry"
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: jobferry
            app.kubernetes.io/instance: "jobferry"
      containers:
      - name: operator
        image: "localhost/jobferry:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - operator
        - --leader-elect
        - --listen=0.0.0.0:8080
        - --service=jobferry
        - --log-format=json
        env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        ports:
        - {name: http, containerPort: 8080}
        startupProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 2
          failureThreshold: 90
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 10
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 256Mi
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
