{{- if .Values.userRoles.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ .Release.Name }}-user"
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [jobferry.dev]
  resources: [batchjobs, cronbatchjobs, batchbackends]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- {apiGroups: [jobferry.dev], resources: [jobaccesses], verbs: [get, create, delete]}
- {apiGroups: [jobferry.dev], resources: [backendaccounts], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}
# This counts only where the role is bound in the operator's namespace, or in all.
- {apiGroups: [""], resources: [services/proxy], resourceNames: ["{{ .Release.Name }}:http"], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ .Release.Name }}-login"
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- {apiGroups: [jobferry.dev], resources: [backendlogins], verbs: [get, create, delete]}
- {apiGroups: [""], resources: [services/proxy], resourceNames: ["{{ .Release.Name }}:http"], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ .Release.Name }}-viewer"
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- {apiGroups: [jobferry.dev], resources: [batchjobs, cronbatchjobs, batchbackends, clusterbatchbackends, backendaccounts], verbs: [get, list, watch]}
{{- end }}
