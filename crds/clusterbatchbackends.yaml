---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterbatchbackends.jobferry.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: jobferry.dev
  scope: Cluster
  names:
    kind: ClusterBatchBackend
    plural: clusterbatchbackends
    singular: clusterbatchbackend
    shortNames:
    - cbb
    categories:
    - jobferry
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Type
      type: string
      jsonPath: .spec.type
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
    - name: Accounts
      type: integer
      jsonPath: .status.accounts.total
      priority: 1
    - name: Accounts-Ready
      type: integer
      jsonPath: .status.accounts.ready
      priority: 1
    schema:
      openAPIV3Schema:
        description: A place where the jobs of several namespaces can run.
        properties:
          metadata:
            type: object
          spec:
            description: The system, how to reach it, and whom it serves.
            properties:
              type:
                description: The system that runs the jobs.
                type: string
                enum:
                - slurm
                - lsf
                - sge
                - pbs
                - torque
                - htcondor
                - shell
                - pod
                - slurmrest
                - arc
                - awsbatch
                - simulated
                - pool
              ssh:
                description: How to reach the login node. Without it, commands run beside the operator.
                properties:
                  host:
                    description: The host's name or address.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                  port:
                    description: Its SSH port. By default, 22.
                    maximum: 65535
                    minimum: 1
                    type: integer
                  user:
                    description: 'The account to log in as. With `credentials: PerNamespace`, the Secret''s `username`
                      gives it.'
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                  secretName:
                    description: A Secret with `ssh-privatekey` (and its `passphrase` or `certificate`), `password`,
                      or both. For a ClusterBatchBackend, in the operator's namespace. Without one, only `jobferry
                      login` gets in.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be an object's name, such as my-cluster
                      rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                  knownHosts:
                    description: The host's public keys, as `ssh-keyscan` prints them, or a `@cert-authority` line.
                      No other key is accepted.
                    maxLength: 131071
                    minLength: 1
                    pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                    type: string
                  credentials:
                    description: With PerNamespace, each namespace of a ClusterBatchBackend logs in with its own
                      Secrets of these names, and so has its own account. By default, Shared.
                    enum:
                    - Shared
                    - PerNamespace
                    type: string
                  alternateHosts:
                    description: Other login nodes of the same cluster, as HOST or HOST:PORT, for when `host` cannot
                      be reached. `knownHosts` needs their keys too.
                    items:
                      maxLength: 262
                      pattern: ^(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_][A-Za-z0-9_.-]*)(:[1-9][0-9]{0,4})?$|$ - a host,
                        such as login2 or login2:2222
                      type: string
                    maxItems: 8
                    type: array
                  jumpHosts:
                    description: The hosts to pass through on the way to the login node, the operator's nearest
                      first.
                    items:
                      description: One SSH host, and how to log in to it.
                      properties:
                        host:
                          description: The host's name or address.
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: must be one word with no leading dash, such as main
                            rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                        port:
                          description: Its SSH port. By default, 22.
                          maximum: 65535
                          minimum: 1
                          type: integer
                        user:
                          description: 'The account to log in as. With `credentials: PerNamespace`, the Secret''s
                            `username` gives it.'
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: must be one word with no leading dash, such as main
                            rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                        secretName:
                          description: A Secret with `ssh-privatekey` (and its `passphrase` or `certificate`), `password`,
                            or both. For a ClusterBatchBackend, in the operator's namespace. Without one, only `jobferry
                            login` gets in.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be an object's name, such as my-cluster
                            rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                        knownHosts:
                          description: The host's public keys, as `ssh-keyscan` prints them, or a `@cert-authority`
                            line. No other key is accepted.
                          maxLength: 131071
                          minLength: 1
                          pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                          type: string
                      required:
                      - host
                      - knownHosts
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .host
                        message: must not be empty; give a value such as login.example.org
                        rule: '!has(self.host) || size(self.host) > 0'
                      - fieldPath: .user
                        message: must not be empty; give a value such as alice
                        rule: '!has(self.user) || size(self.user) > 0'
                      - fieldPath: .secretName
                        message: must not be empty; give a value such as hpc-key
                        rule: '!has(self.secretName) || size(self.secretName) > 0'
                    maxItems: 4
                    type: array
                required:
                - host
                - knownHosts
                type: object
                x-kubernetes-validations:
                - fieldPath: .host
                  message: must not be empty; give a value such as login.example.org
                  rule: '!has(self.host) || size(self.host) > 0'
                - fieldPath: .user
                  message: must not be empty; give a value such as alice
                  rule: '!has(self.user) || size(self.user) > 0'
                - fieldPath: .secretName
                  message: must not be empty; give a value such as hpc-key
                  rule: '!has(self.secretName) || size(self.secretName) > 0'
                - fieldPath: .user
                  message: 'is needed, such as user: alice, but not with credentials: PerNamespace, where a Secret
                    has it'
                  rule: has(self.user) != (has(self.credentials) && self.credentials == 'PerNamespace')
                - fieldPath: .secretName
                  message: 'is needed with credentials: PerNamespace, such as secretName: hpc-login'
                  rule: has(self.secretName) || !(has(self.credentials) && self.credentials == 'PerNamespace')
                - fieldPath: .jumpHosts
                  message: 'each needs a user, such as user: alice, or with credentials: PerNamespace a secretName'
                  rule: '!has(self.jumpHosts) || self.jumpHosts.all(hop, has(hop.user) || ((has(self.credentials)
                    && self.credentials == ''PerNamespace'') && has(hop.secretName)))'
              workRoot:
                description: A folder that the login node and all compute nodes share. By default, ~/.jobferry.
                maxLength: 4096
                pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                type: string
              setup:
                description: Shell lines that run after the login profile and before scheduler commands.
                maxLength: 131071
                pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                type: string
              prologue:
                description: Shell lines that run in each job before its command. If the last one fails, that is
                  a StartError.
                maxLength: 131071
                pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                type: string
              epilogue:
                description: Shell lines that run in each job after its command. Their exit code is ignored.
                maxLength: 131071
                pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                type: string
              limits:
                description: A job that asks for more is Rejected.
                properties:
                  cpu:
                    description: The most CPUs that one job may ask for, over all its tasks and nodes.
                    exclusiveMinimum: true
                    maxItems: 0
                    maxProperties: 0
                    maximum: 1000000
                    minItems: 1
                    minProperties: 1
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                    pattern: ^([1-9][0-9]{0,8}m|[1-9][0-9]{0,5}([.][0-9]{1,3})?|0?[.]0{0,2}[1-9][0-9]{0,2})$|$ -
                      a number of CPUs, such as 4 or 500m
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: The most memory, over all its nodes.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity of at least 1M, such as 512Mi, 8Gi or 8G
                      rule: 'type(self) == int ? self >= 1000000 : self.matches(''^[0-9.]{1,19}([KMGTP]i|[kMGTP]|[eE]1?[0-9])?$'')
                        && isQuantity(self) && !quantity(self).isLessThan(quantity(''1M''))'
                  gpu:
                    description: The most GPUs, over all its nodes.
                    minimum: 0
                    type: integer
                  timeLimit:
                    description: The longest time limit. On a backend without queues, also that of a job which sets
                      none.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 90s, 1h30m or 2d
                      rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                  queues:
                    description: The queues that a job may use. By default, any.
                    items:
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be one word with no leading dash, such as main
                        rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                    maxItems: 256
                    type: array
                  accounts:
                    description: The accounts that a job may charge. By default, any.
                    items:
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be one word with no leading dash, such as main
                        rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                    maxItems: 256
                    type: array
                type: object
              defaults:
                description: Values for what a job leaves unset. In lists, the job's entries follow these.
                properties:
                  resources:
                    description: What the job needs.
                    properties:
                      cpu:
                        description: CPUs per task, such as 4 or 500m. A batch system gets it rounded up.
                        exclusiveMinimum: true
                        maxItems: 0
                        maxProperties: 0
                        maximum: 1000000
                        minItems: 1
                        minProperties: 1
                        minimum: 0
                        not:
                          enum:
                          - true
                          - false
                        pattern: ^([1-9][0-9]{0,8}m|[1-9][0-9]{0,5}([.][0-9]{1,3})?|0?[.]0{0,2}[1-9][0-9]{0,2})$|$
                          - a number of CPUs, such as 4 or 500m
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Memory per node, such as 8Gi.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity of at least 1M, such as 512Mi, 8Gi or 8G
                          rule: 'type(self) == int ? self >= 1000000 : self.matches(''^[0-9.]{1,19}([KMGTP]i|[kMGTP]|[eE]1?[0-9])?$'')
                            && isQuantity(self) && !quantity(self).isLessThan(quantity(''1M''))'
                      gpu:
                        description: GPUs per node.
                        maximum: 1024
                        minimum: 0
                        type: integer
                      gpuModel:
                        description: The kind of GPU as the site names it, such as a100.
                        maxLength: 256
                        type: string
                        x-kubernetes-validations:
                        - message: must be one word with no leading dash, such as main
                          rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                      disk:
                        description: Temporary disk space per node, such as 20Gi.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity of at least 1M, such as 512Mi, 8Gi or 8G
                          rule: 'type(self) == int ? self >= 1000000 : self.matches(''^[0-9.]{1,19}([KMGTP]i|[kMGTP]|[eE]1?[0-9])?$'')
                            && isQuantity(self) && !quantity(self).isLessThan(quantity(''1M''))'
                      nodes:
                        description: The number of nodes. The command runs once, on the first.
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      tasksPerNode:
                        description: Tasks, such as MPI ranks, on each node.
                        maximum: 1000000
                        minimum: 1
                        type: integer
                    type: object
                  timeLimit:
                    description: The longest that it may run, such as 2h or 3d. Past it the job ends as DeadlineExceeded.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 90s, 1h30m or 2d
                      rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                  queue:
                    description: The scheduler's queue or partition.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                  account:
                    description: The account or project to charge.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                  nativeArgs:
                    description: Further options for the scheduler's submit command, such as --qos=high.
                    items:
                      maxLength: 4096
                      pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                      type: string
                    maxItems: 256
                    type: array
                  env:
                    description: Environment variables. A job's own outrank them.
                    items:
                      description: An environment variable.
                      properties:
                        name:
                          description: The variable's name.
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: must be letters, digits and _, with no digit first, such as MY_VAR
                            rule: self.matches(r'^[A-Za-z_][A-Za-z0-9_]*$')
                        value:
                          description: 'Its value, byte for byte: `$(VAR)` and `$$` stay as typed.'
                          maxLength: 131071
                          pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: JOBFERRY_ names are reserved; use one such as MY_VAR
                        rule: '!self.name.startsWith(''JOBFERRY_'')'
                    maxItems: 1000
                    type: array
                  deletionPolicy:
                    description: Whether a deleted job's working folders and logs stay on the site (Retain) or not
                      (Delete).
                    enum:
                    - Retain
                    - Delete
                    type: string
                type: object
              parallelQueue:
                description: The queue for jobs of more than one CPU that name none.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: must be one word with no leading dash, such as main
                  rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
              memoryRequest:
                description: 'How the site wants memory asked for: PerNode (the default), PerCPU, or None where
                  it refuses that.'
                enum:
                - PerNode
                - PerCPU
                - None
                type: string
              maxJobs:
                description: The most jobs and array tasks in the scheduler at once. The rest wait in turn. By default,
                  1000.
                maximum: 1000000
                minimum: 1
                type: integer
              maxConcurrentSubmissions:
                description: The most submit commands that run at once on a login node. By default, 4.
                maximum: 4
                minimum: 1
                type: integer
              stageOn:
                description: 'Where inputs, outputs and images are moved: in the job (Node, the default), or on
                  the Login node.'
                enum:
                - Node
                - Login
                type: string
              apptainer:
                description: How a batch system runs a job's image.
                properties:
                  program:
                    description: Its name or path, such as singularity. By default, apptainer.
                    maxLength: 4096
                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                    type: string
                  binds:
                    description: Further paths of the node to show in the container, as --bind takes them.
                    items:
                      maxLength: 4096
                      pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                      type: string
                    maxItems: 64
                    type: array
                  args:
                    description: Further options for `apptainer exec`.
                    items:
                      maxLength: 4096
                      pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                      type: string
                    maxItems: 64
                    type: array
                type: object
              allowPrivileged:
                description: Let jobs run privileged. Only on a ClusterBatchBackend of type pod or awsbatch.
                type: boolean
              pollInterval:
                description: The time between two listings of the queue. By default, 30s.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s, 1h30m or 2d
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
              minPollInterval:
                description: The least time between two listings, when a job's end brings one forward. By default,
                  2s.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s, 1h30m or 2d
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
              accountingDelay:
                description: How long a job or its result may take to appear. By default, 2m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s, 1h30m or 2d
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
              pod:
                description: Settings of type pod.
                properties:
                  image:
                    description: The image of jobs that name none, such as those that overflow from a batch system.
                    maxLength: 4096
                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                    type: string
                  gpuResource:
                    description: The extended resource that `resources.gpu` asks for. By default, nvidia.com/gpu.
                    maxLength: 4096
                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                    type: string
                  stagingImage:
                    description: The image that moves inputs and outputs. It needs curl and BusyBox's tools.
                    maxLength: 4096
                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                    type: string
                  serviceAccountNames:
                    description: The service accounts that a job may name besides `default`. Only on a ClusterBatchBackend.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be an object's name, such as my-cluster
                        rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                    maxItems: 64
                    type: array
                  capabilities:
                    description: Linux capabilities added to every pod. Only on a ClusterBatchBackend.
                    items:
                      maxLength: 4096
                      pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                      type: string
                    maxItems: 64
                    type: array
                  volumes:
                    description: Volumes of every pod. Only on a ClusterBatchBackend.
                    items:
                      description: A volume that a ClusterBatchBackend adds to every pod.
                      properties:
                        name:
                          description: The name that a mount refers to.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be an object's name, such as my-cluster
                            rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                        emptyDir:
                          description: A folder that lasts as long as the pod.
                          properties:
                            medium:
                              description: '`Memory` for a tmpfs.'
                              enum:
                              - ''
                              - Memory
                              type: string
                            sizeLimit:
                              description: The most that it may hold, such as 1Gi.
                              maxLength: 4096
                              pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                              type: string
                          type: object
                        configMap:
                          description: A ConfigMap's keys as files.
                          properties:
                            items:
                              description: The keys to show. By default, all.
                              items:
                                description: A key of a Secret or a ConfigMap, and the file that shows it.
                                properties:
                                  key:
                                    description: A key of the object.
                                    maxLength: 4096
                                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                                    type: string
                                  path:
                                    description: The file that holds its value, relative to the volume.
                                    maxLength: 4096
                                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              maxItems: 256
                              type: array
                            defaultMode:
                              description: The files' permission bits.
                              maximum: 511
                              minimum: 0
                              type: integer
                            optional:
                              description: Start even if the object is missing.
                              type: boolean
                            name:
                              description: A ConfigMap in the job's namespace.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be an object's name, such as my-cluster
                                rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                          required:
                          - name
                          type: object
                        secret:
                          description: A Secret's keys as files.
                          properties:
                            items:
                              description: The keys to show. By default, all.
                              items:
                                description: A key of a Secret or a ConfigMap, and the file that shows it.
                                properties:
                                  key:
                                    description: A key of the object.
                                    maxLength: 4096
                                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                                    type: string
                                  path:
                                    description: The file that holds its value, relative to the volume.
                                    maxLength: 4096
                                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              maxItems: 256
                              type: array
                            defaultMode:
                              description: The files' permission bits.
                              maximum: 511
                              minimum: 0
                              type: integer
                            optional:
                              description: Start even if the object is missing.
                              type: boolean
                            secretName:
                              description: A Secret in the job's namespace that no backend logs in with.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be an object's name, such as my-cluster
                                rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                          required:
                          - secretName
                          type: object
                        persistentVolumeClaim:
                          description: Storage that outlasts the pod.
                          properties:
                            claimName:
                              description: A PersistentVolumeClaim in the job's namespace.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be an object's name, such as my-cluster
                                rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                            readOnly:
                              description: Forbid writes.
                              type: boolean
                          required:
                          - claimName
                          type: object
                        hostPath:
                          description: A path on the node. Only on a ClusterBatchBackend.
                          properties:
                            path:
                              description: A path on the node.
                              maxLength: 4096
                              pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                              type: string
                            type:
                              description: What must be there, such as `Directory`.
                              maxLength: 4096
                              pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                              type: string
                          required:
                          - path
                          type: object
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: 'needs exactly one source, such as hostPath: {path: /data}'
                        rule: '[has(self.emptyDir), has(self.configMap), has(self.secret), has(self.persistentVolumeClaim),
                          has(self.hostPath)].exists_one(given, given)'
                    maxItems: 64
                    type: array
                  volumeMounts:
                    description: Where those volumes appear. Only on a ClusterBatchBackend.
                    items:
                      description: Where a volume appears in the container.
                      properties:
                        name:
                          description: One of `volumes`.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be an object's name, such as my-cluster
                            rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                        mountPath:
                          description: Where it appears in the container.
                          maxLength: 4096
                          pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                          type: string
                        subPath:
                          description: The part of the volume to show.
                          maxLength: 4096
                          pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                          type: string
                        readOnly:
                          description: Forbid writes.
                          type: boolean
                      required:
                      - name
                      - mountPath
                      type: object
                    maxItems: 64
                    type: array
                type: object
              slurm:
                description: Settings of type slurm.
                properties:
                  cluster:
                    description: The cluster for every command's --clusters, where a site has several. By default,
                      the login node's.
                    maxLength: 64
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$|$ - one name, such as gpu2
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .cluster
                  message: must name one cluster; give each its own backend, and join them in a pool
                  rule: '!has(self.cluster) || self.cluster.lowerAscii() != ''all'''
              lsf:
                description: Settings of type lsf.
                properties:
                  memoryUnit:
                    description: The site's LSF_UNIT_FOR_LIMITS. By default it is read from the site.
                    enum:
                    - KB
                    - MB
                    - GB
                    - TB
                    type: string
                type: object
              sge:
                description: Settings of type sge.
                properties:
                  parallelEnvironment:
                    description: The parallel environment for jobs of more than one CPU on one node. By default,
                      smp.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                  memoryResource:
                    description: The resource that `resources.memory` asks for. By default, h_vmem.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                  gpuResource:
                    description: The resource that `resources.gpu` asks for. By default, gpu.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                type: object
              shell:
                description: Settings of type shell.
                properties:
                  cpu:
                    description: The CPUs that running jobs may add up to. By default, all of the host's.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  memory:
                    description: The memory that running jobs may add up to. By default, all of the host's.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity of at least 1M, such as 512Mi, 8Gi or 8G
                      rule: 'type(self) == int ? self >= 1000000 : self.matches(''^[0-9.]{1,19}([KMGTP]i|[kMGTP]|[eE]1?[0-9])?$'')
                        && isQuantity(self) && !quantity(self).isLessThan(quantity(''1M''))'
                type: object
              slurmrest:
                description: Settings of type slurmrest.
                properties:
                  url:
                    description: The service's address. Only a ClusterBatchBackend may use plain http.
                    maxLength: 2048
                    pattern: ^https?://([-\w.]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[-\w.~/]*)?$|$ - an address such
                      as https://hpc.example.org:6820
                    type: string
                  secretName:
                    description: A Secret with a `token`, with `tls.crt` and `tls.key`, or with all three. For a
                      ClusterBatchBackend, in the operator's namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                    type: string
                  caBundle:
                    description: The certificates, in PEM, of the only authorities to trust. By default, those of
                      the system.
                    maxLength: 131071
                    pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                    type: string
                  user:
                    description: The account that the token is for.
                    maxLength: 256
                    pattern: ^\w[-\w.@]*$|$ - a name such as alice
                    type: string
                required:
                - url
                - secretName
                - user
                type: object
              arc:
                description: Settings of type arc.
                properties:
                  url:
                    description: The service's address. Only a ClusterBatchBackend may use plain http.
                    maxLength: 2048
                    pattern: ^https?://([-\w.]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[-\w.~/]*)?$|$ - an address such
                      as https://hpc.example.org:6820
                    type: string
                  secretName:
                    description: A Secret with a `token`, with `tls.crt` and `tls.key`, or with all three. For a
                      ClusterBatchBackend, in the operator's namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                    type: string
                  caBundle:
                    description: The certificates, in PEM, of the only authorities to trust. By default, those of
                      the system.
                    maxLength: 131071
                    pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                    type: string
                  sharedSessionDir:
                    description: Jobs run in the compute element's own session folder, and not in a copy on the
                      node. Only then can a queued job be taken back.
                    type: boolean
                required:
                - url
                - secretName
                type: object
              awsbatch:
                description: Settings of type awsbatch.
                properties:
                  region:
                    description: The AWS region.
                    maxLength: 32
                    pattern: ^[a-z]+(-[a-z0-9]+)+$|$ - a region such as eu-west-1
                    type: string
                  secretName:
                    description: A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and perhaps AWS_SESSION_TOKEN.
                      Without one, a ClusterBatchBackend uses the operator's own identity.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                    type: string
                  endpoint:
                    description: The address of both Batch and CloudWatch Logs, where it is not the region's.
                    maxLength: 2048
                    pattern: ^https?://([-\w.]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[-\w.~/]*)?$|$ - an address such
                      as https://hpc.example.org:6820
                    type: string
                  platform:
                    description: 'What the job queues run on: EC2 (the default) or FARGATE.'
                    enum:
                    - EC2
                    - FARGATE
                    type: string
                  jobRoleArn:
                    description: The IAM role that jobs have.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                  executionRoleArn:
                    description: The IAM role that pulls images and writes logs. Fargate needs one.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be one word with no leading dash, such as main
                      rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
                  shareIdentifier:
                    description: The share that jobs count towards. A queue with a fair-share policy needs one,
                      and others refuse it.
                    maxLength: 255
                    pattern: ^[-A-Za-z0-9_]+[*]?$|$ - a name such as teamA
                    type: string
                  assignPublicIp:
                    description: Jobs on Fargate get a public address, which they need to pull an image in a subnet
                      without NAT.
                    type: boolean
                required:
                - region
                type: object
                x-kubernetes-validations:
                - message: 'assignPublicIp needs platform: FARGATE; on EC2, the subnet decides'
                  rule: '!has(self.assignPublicIp) || !self.assignPublicIp || (has(self.platform) && self.platform
                    == ''FARGATE'')'
              simulated:
                description: Settings of type simulated.
                properties:
                  queueTime:
                    description: How long a job is Queued. By default, 2s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 90s, 1h30m or 2d
                      rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                  runTime:
                    description: How long it is Running. By default, 5s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 90s, 1h30m or 2d
                      rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                  outcomes:
                    description: The first that applies decides how an attempt ends. Without one, it succeeds.
                    items:
                      description: How some of a simulated backend's attempts end.
                      properties:
                        names:
                          description: The jobs that it is for, as a pattern such as align-*. By default, all.
                          maxLength: 4096
                          pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                          type: string
                        percent:
                          description: The share of their attempts. By default, 100.
                          maximum: 100
                          minimum: 0
                          type: integer
                        reason:
                          description: How they end.
                          enum:
                          - Completed
                          - Error
                          - OOMKilled
                          - DeadlineExceeded
                          - Cancelled
                          - Preempted
                          - NodeLost
                          type: string
                        exitCode:
                          description: By default 1 for Error, 137 for OOMKilled, and 143 for the other failures.
                          maximum: 255
                          minimum: 1
                          type: integer
                      required:
                      - reason
                      type: object
                      x-kubernetes-validations:
                      - message: 'a job that is Completed has the exit code 0; use reason: Error'
                        rule: '!has(self.exitCode) || self.reason != ''Completed'''
                    maxItems: 64
                    type: array
                type: object
              pool:
                description: Settings of type pool.
                properties:
                  members:
                    description: The names of backends, the preferred one first.
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                  overflowAfter:
                    description: A job that is still queued after this long moves on to a later member. By default,
                      it stays.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 90s, 1h30m or 2d
                      rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                required:
                - members
                type: object
              namespaceSelector:
                description: 'The namespaces whose jobs it serves: `{}` is all, and absent is none.'
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present.
                    type: object
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: A label's key.
                          maxLength: 4096
                          pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                          type: string
                        operator:
                          description: How the label must relate to `values`.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 4096
                            pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    maxItems: 64
                    type: array
                type: object
              virtualNode:
                description: Offer a Node that runs ordinary pods here. It needs an operator with --virtual-nodes.
                properties:
                  claims:
                    description: The claims that pods may mount.
                    items:
                      description: The folder on the site that stands for a PersistentVolumeClaim.
                      properties:
                        namespace:
                          description: The claim's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                          type: string
                        name:
                          description: The claim's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                          type: string
                        path:
                          description: An absolute path on the compute nodes, or one that starts with ~/.
                          maxLength: 4096
                          pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                          type: string
                        readOnly:
                          description: Forbid writes, whatever a pod asks for.
                          type: boolean
                      required:
                      - namespace
                      - name
                      - path
                      type: object
                    maxItems: 1000
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: Further labels of the Node, for pods that have a nodeSelector.
                    type: object
                  maxPods:
                    description: The most pods that are bound to it at once. By default, 10000.
                    maximum: 100000
                    minimum: 1
                    type: integer
                type: object
            required:
            - type
            type: object
            x-kubernetes-validations:
            - fieldPath: .slurmrest
              message: 'is needed, such as slurmrest: {url: https://hpc.example.org:6820, user: alice, secretName:
                token}'
              rule: self.type != 'slurmrest' || has(self.slurmrest)
            - fieldPath: .arc
              message: 'is needed, such as arc: {url: https://ce.example.org/arex, secretName: grid}'
              rule: self.type != 'arc' || has(self.arc)
            - fieldPath: .awsbatch
              message: 'is needed, such as awsbatch: {region: eu-west-1, secretName: aws}'
              rule: self.type != 'awsbatch' || has(self.awsbatch)
            - fieldPath: .pool
              message: 'is needed, such as pool: {members: [hpc, pods]}'
              rule: self.type != 'pool' || has(self.pool)
            - message: 'type: slurmrest takes none of ssh, stageOn'
              rule: self.type != 'slurmrest' || !(has(self.ssh) || has(self.stageOn))
            - message: 'type: arc takes none of ssh, stageOn, workRoot'
              rule: self.type != 'arc' || !(has(self.ssh) || has(self.stageOn) || has(self.workRoot))
            - message: 'type: awsbatch takes none of ssh, stageOn, workRoot, setup, apptainer, memoryRequest'
              rule: self.type != 'awsbatch' || !(has(self.ssh) || has(self.stageOn) || has(self.workRoot) || has(self.setup)
                || has(self.apptainer) || has(self.memoryRequest))
            - message: 'type: pool takes none of ssh, stageOn, workRoot, setup, apptainer, memoryRequest, prologue,
                epilogue, limits, defaults, parallelQueue, maxJobs, pollInterval, minPollInterval, accountingDelay'
              rule: self.type != 'pool' || !(has(self.ssh) || has(self.stageOn) || has(self.workRoot) || has(self.setup)
                || has(self.apptainer) || has(self.memoryRequest) || has(self.prologue) || has(self.epilogue) ||
                has(self.limits) || has(self.defaults) || has(self.parallelQueue) || has(self.maxJobs) || has(self.pollInterval)
                || has(self.minPollInterval) || has(self.accountingDelay))
            - message: 'ssh, setup, workRoot, stageOn and apptainer are for a batch system, such as type: slurm'
              rule: self.type != 'pod' || !(has(self.ssh) || has(self.setup) || has(self.workRoot) || has(self.stageOn)
                || has(self.apptainer))
            - fieldPath: .workRoot
              message: must be a path without % or a backslash, such as ~/.jobferry
              rule: '!has(self.workRoot) || self.workRoot.matches(r''^[^%\\]+$'')'
            - fieldPath: .ssh.alternateHosts
              message: is not for type shell or htcondor, where each host has a queue of its own
              rule: '!has(self.ssh) || !has(self.ssh.alternateHosts) || !(self.type in [''shell'', ''htcondor''])'
            - fieldPath: .allowPrivileged
              message: 'can be true only with type: pod or type: awsbatch'
              rule: '!has(self.allowPrivileged) || !self.allowPrivileged || self.type in [''pod'', ''awsbatch'']'
            - fieldPath: .virtualNode
              message: 'is for a batch system that has a login, such as type: slurm'
              rule: '!has(self.virtualNode) || !(self.type in [''pod'', ''simulated'', ''slurmrest'', ''arc'', ''awsbatch'',
                ''pool''])'
            - rule: self.type == 'slurm' || !has(self.slurm)
              message: 'is only for type: slurm'
              fieldPath: .slurm
            - rule: self.type == 'lsf' || !has(self.lsf)
              message: 'is only for type: lsf'
              fieldPath: .lsf
            - rule: self.type == 'sge' || !has(self.sge)
              message: 'is only for type: sge'
              fieldPath: .sge
            - rule: self.type == 'shell' || !has(self.shell)
              message: 'is only for type: shell'
              fieldPath: .shell
            - rule: self.type == 'pod' || !has(self.pod)
              message: 'is only for type: pod'
              fieldPath: .pod
            - rule: self.type == 'slurmrest' || !has(self.slurmrest)
              message: 'is only for type: slurmrest'
              fieldPath: .slurmrest
            - rule: self.type == 'arc' || !has(self.arc)
              message: 'is only for type: arc'
              fieldPath: .arc
            - rule: self.type == 'awsbatch' || !has(self.awsbatch)
              message: 'is only for type: awsbatch'
              fieldPath: .awsbatch
            - rule: self.type == 'simulated' || !has(self.simulated)
              message: 'is only for type: simulated'
              fieldPath: .simulated
            - rule: self.type == 'pool' || !has(self.pool)
              message: 'is only for type: pool'
              fieldPath: .pool
          status:
            description: Whether it can take jobs.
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
              accounts:
                description: 'With `credentials: PerNamespace`, how the namespaces'' logins fare.'
                properties:
                  total:
                    description: All of them. Each has a BackendAccount.
                    type: integer
                  ready:
                    description: Those whose latest login and poll went well.
                    type: integer
                  notReady:
                    additionalProperties:
                      type: integer
                    description: The others, by reason.
                    type: object
                type: object
            type: object
            default:
              observedGeneration: -1
          apiVersion:
            type: string
            description: Always jobferry.dev/v1.
          kind:
            type: string
            description: Always ClusterBatchBackend.
        required:
        - spec
        type: object
