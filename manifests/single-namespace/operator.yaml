# `make manifests` writes this file from the chart.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "jobferry"
  namespace: "default"
  labels:
    app.kubernetes.io/name: jobferry
    app.kubernetes.io/instance: "jobferry"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "jobferry-operator"
  namespace: "default"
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "jobferry-lease", namespace: "default"}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "jobferry-proxy", namespace: "default"}
rules:
- {apiGroups: [""], resources: [services/proxy], resourceNames: ["jobferry:http"], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "jobferry-operator"
  namespace: "default"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "jobferry-operator"}
subjects:
- kind: ServiceAccount
  name: "jobferry"
  namespace: "default"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "jobferry-lease", namespace: "default"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "jobferry-lease"}
subjects:
- kind: ServiceAccount
  name: "jobferry"
  namespace: "default"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "jobferry-proxy", namespace: "default"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "jobferry-proxy"}
subjects: []
---
apiVersion: v1
kind: Service
metadata:
  name: "jobferry"
  namespace: "default"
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
  namespace: "default"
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
        - --namespace=$(POD_NAMESPACE)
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
