apiVersion: v1
kind: ServiceAccount
metadata: {{- include "jobferry.metadata" . | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "jobferry.metadata" . | nindent 2 }}
spec:
  selector: {{- include "jobferry.selector" . | nindent 4 }}
  ports:
  - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "jobferry.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "jobferry.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "jobferry.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "jobferry.selector" . | nindent 12 }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
      {{- end }}
      containers:
      - name: operator
        image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - operator
        - --leader-elect
        - --listen=0.0.0.0:{{ .Values.port }}
        - --service={{ .Release.Name }}
        - --log-format={{ .Values.logFormat }}
        {{- if .Values.singleNamespace }}
        - --namespace=$(POD_NAMESPACE)
        {{- end }}
        {{- range .Values.namespaces }}
        - --namespace={{ . }}
        {{- end }}
        {{- if .Values.virtualNodes.enabled }}
        - --virtual-nodes=$(POD_IP):{{ .Values.virtualNodes.port }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        ports:
        - {name: http, containerPort: {{ .Values.port }}}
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
        resources: {{- toYaml .Values.resources | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        {{- if .Values.virtualNodes.enabled }}
        # The serving certificate passes through a file.
        volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]
        {{- end }}
