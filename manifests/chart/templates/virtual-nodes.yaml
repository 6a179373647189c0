{{- if .Values.virtualNodes.enabled }}
{{- if or .Values.singleNamespace .Values.namespaces }}
{{- fail "virtualNodes needs an operator for all namespaces, since any pod can be bound to a Node" }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ .Release.Name }}-virtual-nodes"}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, create, patch, delete]}
- {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [update]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, create, delete]}
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- if .Values.virtualNodes.approveCertificate }}
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update]}
- {apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [kubernetes.io/kubelet-serving], verbs: [approve]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "{{ .Release.Name }}-virtual-nodes"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ .Release.Name }}-virtual-nodes"}
subjects: {{- include "jobferry.subjects" . | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "{{ .Release.Name }}-virtual-nodes", namespace: kube-node-lease}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{ .Release.Name }}-virtual-nodes", namespace: kube-node-lease}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ .Release.Name }}-virtual-nodes"}
subjects: {{- include "jobferry.subjects" . | nindent 0 }}
{{- end }}
