---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobaccesses.jobferry.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: jobferry.dev
  scope: Namespaced
  names:
    kind: JobAccess
    plural: jobaccesses
    singular: jobaccess
    shortNames:
    - bja
    categories:
    - jobferry
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Job
      type: string
      jsonPath: .spec.job
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Permission to read a job's files or manage a site's folders for ten minutes. The CLI makes
          these.
        properties:
          metadata:
            type: object
          spec:
            description: What is to be read, and by whom.
            properties:
              job:
                description: The BatchJob of this namespace whose logs and files are to be read.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                type: string
              manifest:
                description: A BatchJob as JSON, to be rendered and not submitted, or for whose backend a folder
                  is uploaded.
                maxLength: 1048576
                type: string
              backend:
                description: The backend on which this namespace's folders are to be listed, read or removed.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                type: string
              report:
                description: A report on this namespace's jobs that is to be read.
                enum:
                - usage
                type: string
              ticketHash:
                description: The SHA-256 of a random ticket, which each request must carry.
                pattern: ^[0-9a-f]{64}$|$ - a SHA-256 in hexadecimal
                type: string
            required:
            - ticketHash
            type: object
            x-kubernetes-validations:
            - message: 'give job or manifest or backend or report, such as job: align'
              rule: '[has(self.job), has(self.manifest), has(self.backend), has(self.report)].exists_one(x, x)'
          status:
            description: The operator's answer.
            properties:
              observedGeneration:
                description: The generation of the spec that an operator has answered.
                type: integer
              address:
                description: 'Where to connect: a URL, or a path on the API server.'
                type: string
              message:
                description: Why there is no address.
                type: string
            type: object
            default:
              observedGeneration: -1
          apiVersion:
            type: string
            description: Always jobferry.dev/v1.
          kind:
            type: string
            description: Always JobAccess.
        required:
        - spec
        type: object
