---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendlogins.jobferry.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: jobferry.dev
  scope: Namespaced
  names:
    kind: BackendLogin
    plural: backendlogins
    singular: backendlogin
    shortNames:
    - bbl
    categories:
    - jobferry
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Backend
      type: string
      jsonPath: .spec.backend
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Permission to answer the prompts of one login. `jobferry login` makes these. They hold no answer.
        properties:
          metadata:
            type: object
          spec:
            description: The backend, and who may answer.
            properties:
              backend:
                description: A backend whose Secrets are in this namespace.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                type: string
              ticketHash:
                description: The SHA-256 of a random ticket, which each request must carry.
                pattern: ^[0-9a-f]{64}$|$ - a SHA-256 in hexadecimal
                type: string
            required:
            - backend
            - ticketHash
            type: object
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
              publicKey:
                description: The X25519 key for which the answers to the site's prompts are encrypted, in hexadecimal.
                type: string
            type: object
            default:
              observedGeneration: -1
          apiVersion:
            type: string
            description: Always jobferry.dev/v1.
          kind:
            type: string
            description: Always BackendLogin.
        required:
        - spec
        type: object
