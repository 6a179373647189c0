---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendaccounts.jobferry.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: jobferry.dev
  scope: Namespaced
  names:
    kind: BackendAccount
    plural: backendaccounts
    singular: backendaccount
    shortNames:
    - bba
    categories:
    - jobferry
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: User
      type: string
      jsonPath: .status.user
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Version
      type: string
      jsonPath: .status.version
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: CPUs
      type: integer
      jsonPath: .status.capacity.totalCpus
      priority: 1
    - name: Free
      type: integer
      jsonPath: .status.capacity.freeCpus
      priority: 1
    - name: Queued
      type: integer
      jsonPath: .status.capacity.queuedJobs
      priority: 1
    - name: Running
      type: integer
      jsonPath: .status.capacity.runningJobs
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'A namespace''s login on a backend with `credentials: PerNamespace`. The operator makes these.'
        properties:
          metadata:
            type: object
          spec:
            description: The backend.
            properties:
              backend:
                description: The ClusterBatchBackend, whose name this object has too.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                type: string
            required:
            - backend
            type: object
          status:
            description: The state of the login, as of the last time that the namespace had work.
            properties:
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              conditions:
                description: Ready, with the cause when it is false.
                items:
                  description: One aspect of an object's state, in Kubernetes' usual form.
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
              version:
                description: The scheduler's version.
                type: string
              capacity:
                description: How busy it was at the last look, which comes every ten pollIntervals.
                properties:
                  totalCpus:
                    description: The CPUs of all nodes that are up, where the site shows them.
                    type: integer
                  freeCpus:
                    description: Those of them that no job holds.
                    type: integer
                  queuedJobs:
                    description: The user's waiting jobs, whoever submitted them.
                    type: integer
                  runningJobs:
                    description: The user's running jobs.
                    type: integer
                type: object
              queues:
                description: The queues that the site shows to this login, with their limits. They are read once
                  an hour.
                items:
                  description: One of a site's queues, and the most that it gives to a job. An absent limit is none,
                    or not known.
                  properties:
                    name:
                      description: The name to give in `spec.queue`.
                      type: string
                    default:
                      description: It takes the jobs that name no queue.
                      type: boolean
                    closed:
                      description: It starts no jobs at the moment.
                      type: boolean
                    timeLimit:
                      description: The longest time limit.
                      type: string
                    nodes:
                      description: The most nodes.
                      type: integer
                    cpus:
                      description: The most CPUs, on all nodes together.
                      type: integer
                    cpusPerNode:
                      description: The most CPUs on one node.
                      type: integer
                    memoryPerNode:
                      description: The most memory on one node.
                      type: string
                    gpusPerNode:
                      description: The most GPUs on one node.
                      type: integer
                  required:
                  - name
                  type: object
                type: array
              interactiveLogin:
                description: The latest login needed `jobferry login`, so the operator does not try one by itself.
                type: boolean
              user:
                description: The account on the site, from the `username` of the namespace's Secret.
                type: string
              orphans:
                description: Orphans still have Secrets on the site, so the operator stays connected until those
                  have ended.
                type: boolean
            type: object
            default:
              observedGeneration: -1
          apiVersion:
            type: string
            description: Always jobferry.dev/v1.
          kind:
            type: string
            description: Always BackendAccount.
        required:
        - spec
        type: object
