apiVersion: rbac.authorization.k8s.io/v1
kind: {{ include "jobferry.roleKind" . }}
metadata: {{- include "jobferry.roleMetadata" . | nindent 2 }}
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
{{- if .Values.namespaces }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{ $.Release.Name }}-operator", namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $.Release.Name }}-operator"}
subjects: {{- include "jobferry.subjects" $ | nindent 0 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ .Release.Name }}-cluster"}
rules:
{{- end }}
{{- if not .Values.singleNamespace }}
- {apiGroups: [jobferry.dev], resources: [clusterbatchbackends], verbs: [list, watch, patch]}
- {apiGroups: [jobferry.dev], resources: [clusterbatchbackends/status], verbs: [update]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [list]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ include "jobferry.roleKind" . }}Binding
metadata: {{- include "jobferry.roleMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ include "jobferry.roleKind" . }}, name: "{{ .Release.Name }}-{{ ternary "operator" "cluster" (empty .Values.namespaces) }}"}
subjects: {{- include "jobferry.subjects" . | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "{{ .Release.Name }}-lease", namespace: {{ .Release.Namespace | quote }}}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch]}
{{- if .Values.namespaces }}
# The keys of ClusterBatchBackends.
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{ .Release.Name }}-lease", namespace: {{ .Release.Namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ .Release.Name }}-lease"}
subjects: {{- include "jobferry.subjects" . | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "{{ .Release.Name }}-proxy", namespace: {{ .Release.Namespace | quote }}}
rules:
- {apiGroups: [""], resources: [services/proxy], resourceNames: ["{{ .Release.Name }}:http"], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{ .Release.Name }}-proxy", namespace: {{ .Release.Namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ .Release.Name }}-proxy"}
subjects:
{{- range .Values.proxyGroups }}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
{{- else }} []
{{- end }}
