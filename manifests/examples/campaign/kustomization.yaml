# kubectl apply -k manifests/examples/campaign
resources: [jobs.yaml]
components: [../../kustomize]
configMapGenerator:
- name: campaign
  files: [samples.csv, align.sh]
generatorOptions:
  # A new name for each content would be an edit of what runs, and start all tasks again.
  disableNameSuffixHash: true
