# `kubectl delete -k` would take the CRDs, and with them every job. The finalizers keep this policy in force
# through that command, however often it is run. docs/operations/install.md says how to lift it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jobferry-keep-crds
  finalizers: [jobferry.dev/keep-crds]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      apiVersions: ["*"]
      resources: [customresourcedefinitions]
      operations: [DELETE]
  validations:
  - expression: oldObject.spec.group != 'jobferry.dev'
    message: the CRD is kept, since deleting it deletes all its objects; to remove those too, see Uninstall in docs/operations/install.md
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jobferry-keep-crds
  finalizers: [jobferry.dev/keep-crds]
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: jobferry-keep-crds
  validationActions: [Deny]
