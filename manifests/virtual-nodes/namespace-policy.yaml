# Sends the pods of a namespace with the label jobferry.dev/virtual-node=BACKEND to that backend's node.
# It leaves out pods that never end, pods that name a class or a node, and those that jobferry makes itself.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: jobferry-virtual-node}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions: [{key: jobferry.dev/virtual-node, operator: Exists}]
    objectSelector:
      matchExpressions: [{key: jobferry.dev/token, operator: DoesNotExist}]
  matchConditions:
  - name: ends-and-has-no-place
    expression: object.spec.restartPolicy != 'Always' && !has(object.spec.runtimeClassName) && !has(object.spec.nodeName)
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/spec/runtimeClassName',
        value: 'jobferry-' + namespaceObject.metadata.labels['jobferry.dev/virtual-node']}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: jobferry-virtual-node}
spec: {policyName: jobferry-virtual-node}
