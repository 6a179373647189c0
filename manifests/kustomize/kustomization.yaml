# List this folder under `components`, and jobferry's references follow namePrefix, nameSuffix and generators.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations: [references.kustomizeconfig]
