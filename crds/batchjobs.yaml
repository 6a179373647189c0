---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: batchjobs.jobferry.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: jobferry.dev
  scope: Namespaced
  names:
    kind: BatchJob
    plural: batchjobs
    singular: batchjob
    shortNames:
    - bj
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
      jsonPath: .status.backend
    - name: Native-ID
      type: string
      jsonPath: .status.nativeId
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Exit
      type: integer
      jsonPath: .status.exitCode
    - name: Tasks
      type: string
      jsonPath: .status.tasks.progress
    - name: Privileged
      type: boolean
      jsonPath: .status.privileged.granted
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.reason
    - jsonPath: .status.backend
    - jsonPath: .spec.backend
    schema:
      openAPIV3Schema:
        description: One batch job, run on a batch system or as a pod.
        properties:
          metadata:
            type: object
          spec:
            description: What to run, and how.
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
                    pattern: ^([1-9][0-9]{0,8}m|[1-9][0-9]{0,5}([.][0-9]{1,3})?|0?[.]0{0,2}[1-9][0-9]{0,2})$|$ -
                      a number of CPUs, such as 4 or 500m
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
              backend:
                description: 'The BatchBackend of this name, else the ClusterBatchBackend. Absent: the default one,
                  else a pod.'
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be an object's name, such as my-cluster
                  rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
              backendKind:
                description: Which kind `backend` names, where both exist.
                enum:
                - BatchBackend
                - ClusterBatchBackend
                type: string
              command:
                description: The program and its arguments. No shell sees them.
                items:
                  maxLength: 131071
                  pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                  type: string
                maxItems: 4096
                type: array
              script:
                description: 'A script, in place of `command`. It is run by its #! line, else by /bin/sh.'
                maxLength: 131071
                pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                type: string
              scriptFrom:
                description: A script in a ConfigMap. It is read when a run begins, and a change to it runs nothing.
                properties:
                  configMapKeyRef:
                    description: A key of a ConfigMap.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                        type: string
                      key:
                        description: The key in its data.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    - key
                    type: object
                required:
                - configMapKeyRef
                type: object
              args:
                description: Arguments that follow the command or the script.
                items:
                  maxLength: 131071
                  pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                  type: string
                maxItems: 4096
                type: array
              image:
                description: The container image. A pod needs one, and a batch system runs it with Apptainer.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: must be one word with no leading dash, such as main
                  rule: self.matches(r'^([^-\s\x00][^\s\x00]*)?$')
              container:
                description: Run the image apart from the site's folders and variables, on a batch system that has
                  a login.
                properties:
                  workingDir:
                    description: The folder in the container where the command starts. By default, the image's.
                    maxLength: 1024
                    pattern: ^/[^\x00\r\n]*$|$ - an absolute path, such as /data
                    type: string
                  mounts:
                    description: What it sees of the site.
                    items:
                      description: A file or folder that the container sees.
                      properties:
                        mountPath:
                          description: Where it appears in the container.
                          maxLength: 1024
                          pattern: ^/[^\x00\r\n]*$|$ - an absolute path, such as /data
                          type: string
                        source:
                          description: A path on the site, or one relative to the working folder. By default, a
                            folder on the node's disk.
                          maxLength: 4096
                          pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                          type: string
                        subPath:
                          description: The part of the source to show. It is made as a folder if it is missing.
                          maxLength: 1024
                          pattern: ^([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.)(/([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.))*/?$|$
                            - a path within the working folder, such as data/ref.fa
                          type: string
                        readOnly:
                          description: Forbid writes.
                          type: boolean
                      required:
                      - mountPath
                      type: object
                    maxItems: 128
                    type: array
                  files:
                    description: Small files for the mounts.
                    items:
                      description: A file that is written just before the command starts.
                      properties:
                        path:
                          description: Where it goes, relative to the working folder.
                          maxLength: 1024
                          pattern: ^([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.)(/([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.))*/?$|$
                            - a path within the working folder, such as data/ref.fa
                          type: string
                        text:
                          description: Its content.
                          maxLength: 131071
                          pattern: ^[^\x00]*$|$ - any text without a NUL, such as hello
                          type: string
                        mode:
                          description: Its permission bits. By default, those of 0644.
                          maximum: 511
                          minimum: 0
                          type: integer
                      required:
                      - path
                      type: object
                    maxItems: 64
                    type: array
                  expandVariables:
                    description: Replace `$(NAME)` and `$$` in `command`, `args` and `env`, as Kubernetes does.
                    type: boolean
                  mergeStreams:
                    description: Send errors to the same log as output, in order, and note when that log grows.
                    type: boolean
                type: object
              workingDir:
                description: An existing folder to run in. By default a new one on a batch system, and the image's
                  in a pod.
                maxLength: 4096
                pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                type: string
              env:
                description: Environment variables. Of two with one name, the later wins; a job's follow its backend's.
                items:
                  description: An environment variable, whose value may come from another object.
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
                    valueFrom:
                      description: Where its value comes from.
                      properties:
                        secretKeyRef:
                          description: A key of a Secret.
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                              type: string
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              type: string
                            optional:
                              description: Go on without the variable if the object or the key is missing.
                              type: boolean
                          required:
                          - name
                          - key
                          type: object
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                              type: string
                            key:
                              description: The key in its data.
                              maxLength: 253
                              minLength: 1
                              type: string
                            optional:
                              description: Go on without the variable if the object or the key is missing.
                              type: boolean
                          required:
                          - name
                          - key
                          type: object
                        fieldRef:
                          description: A field of this BatchJob.
                          properties:
                            fieldPath:
                              description: The BatchJob's metadata.name, .namespace, .uid, .labels['KEY'] or .annotations['KEY'].
                              maxLength: 400
                              pattern: ^metadata\.(name|namespace|uid|(labels|annotations)\['[^']+'\])$|$ - a path
                                such as metadata.name
                              type: string
                          required:
                          - fieldPath
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: 'give one source, such as secretKeyRef: {name: my-secret, key: token}'
                        rule: '[has(self.secretKeyRef), has(self.configMapKeyRef), has(self.fieldRef)].exists_one(x,
                          x)'
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: JOBFERRY_ names are reserved; use one such as MY_VAR
                    rule: '!self.name.startsWith(''JOBFERRY_'')'
                  - message: give value or valueFrom, not both
                    rule: '!has(self.valueFrom) || !has(self.value) || size(self.value) == 0'
                maxItems: 1000
                type: array
              envFrom:
                description: A variable for each key of these Secrets and ConfigMaps. `env` outranks them.
                items:
                  description: A Secret or a ConfigMap whose keys become environment variables.
                  properties:
                    prefix:
                      description: Goes before each key.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits and _, with no digit first, such as MY_VAR
                        rule: self.matches(r'^[A-Za-z_][A-Za-z0-9_]*$')
                    secretRef:
                      description: A Secret.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                          type: string
                        optional:
                          description: Go on without it if it is missing.
                          type: boolean
                      required:
                      - name
                      type: object
                    configMapRef:
                      description: A ConfigMap.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                          type: string
                        optional:
                          description: Go on without it if it is missing.
                          type: boolean
                      required:
                      - name
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: 'give one source, such as secretRef: {name: my-secret}'
                    rule: has(self.secretRef) != has(self.configMapRef)
                maxItems: 64
                type: array
              stdin:
                description: A file for the command to read, relative to its working folder.
                maxLength: 4096
                pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                type: string
              stdout:
                description: A file for the command's output, relative to its working folder. Each attempt replaces
                  it. Output is appended only if tasks of an array could share the file, or if a directive says
                  to append.
                maxLength: 4096
                pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                type: string
              stderr:
                description: A file for the command's errors, relative to its working folder. It is written as `stdout`
                  is.
                maxLength: 4096
                pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                type: string
              inputs:
                description: Files that the site or the pod fetches before the command starts.
                items:
                  description: A file or folder that is put in the working folder before the command starts.
                  properties:
                    path:
                      description: Where it goes, relative to the working folder. `$(NAME)` stands for a variable
                        of an array.
                      maxLength: 1024
                      pattern: ^([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.)(/([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.))*/?$|$
                        - a path within the working folder, such as data/ref.fa
                      type: string
                    url:
                      description: Where to fetch it. An s3 or swift URL that ends with a slash is a folder.
                      maxLength: 4096
                      pattern: ^(https?://[^\s\x00]+|(s3|swift)://[^/\x00\r\n]+/[^\x00\r\n]*)$|$ - an http, https,
                        s3 or swift URL, such as s3://bucket/key
                      type: string
                    secretName:
                      description: A Secret with the store's address and credentials.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                      type: string
                    configMapKeyRef:
                      description: A key of a ConfigMap.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                          type: string
                        key:
                          description: The key in its data.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    secretKeyRef:
                      description: A key of a Secret.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                          type: string
                        key:
                          description: The key in its data.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    fromJob:
                      description: A BatchJob that must succeed first. `path` becomes a folder with what that job
                        made.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                      type: string
                    upload:
                      description: The digest of a folder that `jobferry upload` has sent to the site. `path` gets
                        a copy of it.
                      pattern: ^sha256:[0-9a-f]{64}$|$ - what `jobferry upload` has printed
                      type: string
                    shared:
                      description: All tasks of a run share one copy of the upload, and `path` is a link to that.
                      type: boolean
                    sha256:
                      description: The digest that the file must have. A file that has it already is not fetched
                        again.
                      pattern: ^[0-9a-fA-F]{64}$|$ - 64 hex digits
                      type: string
                    mode:
                      description: The file's permissions, in octal and in quotes.
                      pattern: ^0?[0-7]{3}$|$ - a mode such as "0755"
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'give one of url, configMapKeyRef, secretKeyRef, fromJob and upload, such as url: s3://bucket/key'
                    rule: '[has(self.url), has(self.configMapKeyRef), has(self.secretKeyRef), has(self.fromJob),
                      has(self.upload)].exists_one(x, x)'
                  - message: secretName is only for a url
                    rule: '!has(self.secretName) || has(self.url)'
                  - message: fromJob takes no sha256 or mode
                    rule: '!has(self.fromJob) || !(has(self.sha256) || has(self.mode))'
                  - message: upload takes no sha256 or mode
                    rule: '!has(self.upload) || !(has(self.sha256) || has(self.mode))'
                  - message: shared is only for an upload
                    rule: '!has(self.shared) || has(self.upload)'
                maxItems: 128
                type: array
              outputs:
                description: Files that it delivers afterwards, even if the command failed.
                items:
                  description: A file or folder that is delivered after the command ends.
                  properties:
                    path:
                      description: A file, a folder or a glob, relative to the working folder.
                      maxLength: 1024
                      pattern: ^([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.)(/([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.))*/?$|$
                        - a path within the working folder, such as data/ref.fa
                      type: string
                    url:
                      description: Where to upload it. For a folder or a glob, it ends with a slash.
                      maxLength: 4096
                      pattern: ^(https?://[^\s\x00]+|(s3|swift)://[^/\x00\r\n]+/[^\x00\r\n]*)$|$ - an http, https,
                        s3 or swift URL, such as s3://bucket/key
                      type: string
                    secretName:
                      description: A Secret with the store's address and credentials.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                      type: string
                    result:
                      description: Show the file's text under this name in status.results. All results together
                        hold 2,048 bytes. Those of an array's tasks stay on the site, for `jobferry results`.
                      pattern: ^[A-Za-z0-9_.-]{1,63}$|$ - a name such as count
                      type: string
                    optional:
                      description: It is no failure if nothing matches.
                      type: boolean
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: 'give a url or a result, such as result: count'
                    rule: has(self.url) || has(self.result)
                  - message: secretName is only for a url
                    rule: '!has(self.secretName) || has(self.url)'
                maxItems: 16
                type: array
              array:
                description: Run the command many times.
                properties:
                  count:
                    description: The number of tasks. Each sees JOBFERRY_INDEX, from 0.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  items:
                    description: 'A task for each row, such as {SAMPLE: a1}. Each name becomes a variable.'
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 10000
                    minItems: 1
                    type: array
                  itemsFrom:
                    description: A task for each row of a CSV or TSV. Each column becomes a variable.
                    properties:
                      configMapKeyRef:
                        description: A key of a ConfigMap.
                        properties:
                          name:
                            description: The object's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                            type: string
                          key:
                            description: The key in its data.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        - key
                        type: object
                      columns:
                        description: The variables for the columns of a list that has no header. A first row with
                          these names is skipped.
                        items:
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: must be letters, digits and _, with no digit first, such as MY_VAR
                            rule: self.matches(r'^[A-Za-z_][A-Za-z0-9_]*$')
                        maxItems: 256
                        minItems: 1
                        type: array
                      comment:
                        description: 'Rows that begin with this text, such as #, are left out. If it is empty, every
                          row is data.'
                        maxLength: 16
                        type: string
                    required:
                    - configMapKeyRef
                    type: object
                  key:
                    description: The column that identifies a row. An edit of the rows then runs only those that
                      are new or changed.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be letters, digits and _, with no digit first, such as MY_VAR
                      rule: self.matches(r'^[A-Za-z_][A-Za-z0-9_]*$')
                  parallelism:
                    description: The most tasks that are queued or running at once. By default, the backend's maxJobs.
                    maximum: 100000
                    minimum: 1
                    type: integer
                  maxFailed:
                    description: Once more tasks than this have failed for good, no further task starts. By default,
                      all start.
                    maximum: 1000000
                    minimum: 0
                    type: integer
                  pack:
                    description: Run the tasks inside a few allocations, and not each as a job of the scheduler.
                    properties:
                      allocations:
                        description: The most allocations that are queued or running at once. By default, 1.
                        maximum: 256
                        minimum: 1
                        type: integer
                      slots:
                        description: The tasks that run at once in each. It asks for this many times a task's resources.
                          By default, 1.
                        maximum: 1024
                        minimum: 1
                        type: integer
                      timeLimit:
                        description: An allocation's time limit. By default 1h, or twice that of a task if that
                          is longer.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration above zero, such as 90s, 1h30m or 2d
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'give one of count, items and itemsFrom, such as count: 10'
                  rule: '[has(self.count), has(self.items), has(self.itemsFrom)].exists_one(x, x)'
                - message: key names a column, so it needs items or itemsFrom
                  rule: '!has(self.key) || !has(self.count)'
                - message: 'count can be more than 100000 only with pack, such as pack: {slots: 8}'
                  rule: '!has(self.count) || self.count <= 100000 || has(self.pack)'
              runId:
                description: Change it to run the same spec again.
                maxLength: 4096
                pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                type: string
              retryId:
                description: Change it to try a failed job again, in the same run. Of an array, only what has not
                  succeeded.
                maxLength: 4096
                pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                type: string
              rerunTasks:
                description: Set or change it to run some tasks of an array again, in the same run.
                properties:
                  indexes:
                    description: Their indexes, such as "3,7-9".
                    maxLength: 4096
                    pattern: ^[0-9]{1,6}(-[0-9]{1,6})?(,[0-9]{1,6}(-[0-9]{1,6})?)*$|$ - indexes such as "3,7-9"
                    type: string
                  id:
                    description: Change it to run the same tasks once more.
                    maxLength: 4096
                    pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                    type: string
                required:
                - indexes
                type: object
              timeLimitWarning:
                description: A signal shortly before the time limit. A command that ends after it is DeadlineExceeded.
                properties:
                  signal:
                    description: By default, INT.
                    enum:
                    - HUP
                    - INT
                    - QUIT
                    - TERM
                    - USR1
                    - USR2
                    type: string
                  before:
                    description: How long before the time limit it is sent. By default, 30s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 90s, 1h30m or 2d
                      rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                  target:
                    description: The topmost process with a handler (Script, the default), or all that the command
                      started (Tasks).
                    enum:
                    - Script
                    - Tasks
                    type: string
                type: object
              queueTimeout:
                description: The longest that an attempt may wait in the scheduler. Past it the job ends as QueueTimeout.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s, 1h30m or 2d
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
              retry:
                description: When to try again. The first rule that matches a failure decides, and each has its
                  own count.
                items:
                  description: Which failures to retry, how often, and with how much more memory or time.
                  properties:
                    reasons:
                      description: The reasons that it matches. Lost, NodeLost and Cancelled match only where they
                        are named.
                      items:
                        enum:
                        - Error
                        - OOMKilled
                        - DeadlineExceeded
                        - Cancelled
                        - Preempted
                        - NodeLost
                        - Lost
                        - StartError
                        - QueueTimeout
                        - StagingFailed
                        type: string
                      maxItems: 16
                      type: array
                    exitCodes:
                      description: The exit codes that it matches. A rule with neither list matches any failure
                        of the command.
                      items:
                        maximum: 255
                        minimum: 1
                        type: integer
                      maxItems: 255
                      type: array
                    limit:
                      description: The most retries under this rule, for each task.
                      maximum: 1000
                      minimum: 0
                      type: integer
                    backoff:
                      description: The pause before each retry. By default, none.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration above zero, such as 90s, 1h30m or 2d
                        rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                    memoryFactor:
                      description: Each retry asks for this many times the memory.
                      maximum: 100
                      minimum: 1
                      type: number
                    maxMemory:
                      description: The most memory that the factor leads to.
                      minimum: 1000000
                      pattern: ^[1-9][0-9]{0,8}([.][0-9]{1,9})?[MGTP]i?$|$ - a quantity such as 64Gi
                      x-kubernetes-int-or-string: true
                    timeFactor:
                      description: Each retry asks for this many times the time limit.
                      maximum: 100
                      minimum: 1
                      type: number
                  required:
                  - limit
                  type: object
                maxItems: 16
                type: array
              dependsOn:
                description: Jobs that must end first, on any backend.
                items:
                  description: A job that must end before this one starts.
                  properties:
                    name:
                      description: A BatchJob of the same namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                      type: string
                    condition:
                      description: How it must end. By default, Succeeded.
                      enum:
                      - Succeeded
                      - Failed
                      - Finished
                      type: string
                    perTask:
                      description: 'Each task of this array waits only for its counterpart in that one: by key,
                        or else by index.'
                      type: boolean
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'perTask goes only with condition: Succeeded'
                    rule: '!has(self.perTask) || !self.perTask || !has(self.condition) || self.condition == ''Succeeded'''
                maxItems: 256
                type: array
              suspend:
                description: Hold what has not started. What is running goes on.
                type: boolean
              cancel:
                description: End the job as Cancelled. Setting it back runs nothing again.
                type: boolean
              updatePolicy:
                description: New work or a new `fromJob` run starts a run after this one (Wait), in its place, or
                  not at all.
                enum:
                - Wait
                - Replace
                - Ignore
                type: string
              immutable:
                description: Refuse every edit but of suspend, cancel, ttlSecondsAfterFinished and deletionPolicy.
                type: boolean
              ttlSecondsAfterFinished:
                description: Delete the finished job after this long. If Flux or Argo CD owns it, the object stays.
                maximum: 2147483647
                minimum: 0
                type: integer
              deletionPolicy:
                description: Whether its working folders and logs outlive it on the site (Retain, the default) or
                  not (Delete).
                enum:
                - Retain
                - Delete
                type: string
              privileged:
                description: Run in a privileged container. It takes a ClusterBatchBackend with `allowPrivileged`.
                type: boolean
              pod:
                description: Settings for a job that runs as a pod.
                properties:
                  imagePullPolicy:
                    description: When to pull the image.
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    type: string
                  imagePullSecrets:
                    description: Credentials for the registry.
                    items:
                      description: An object, by name.
                      properties:
                        name:
                          description: An object in the job's namespace.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be an object's name, such as my-cluster
                            rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                  serviceAccountName:
                    description: '`default`, or one that the ClusterBatchBackend lists. Without it the pod gets
                      no token.'
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be an object's name, such as my-cluster
                      rule: self.matches(r'^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have.
                    type: object
                  tolerations:
                    description: Taints that the node may have.
                    items:
                      description: A taint that the pod's node may have.
                      properties:
                        key:
                          description: The taint's key.
                          maxLength: 4096
                          pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                          type: string
                        operator:
                          description: Whether the value must match too.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: The taint's value.
                          maxLength: 4096
                          pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                          type: string
                        effect:
                          description: The taint's effect. By default, any.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        tolerationSeconds:
                          description: How long to bear a NoExecute taint.
                          type: integer
                      type: object
                    maxItems: 64
                    type: array
                  volumes:
                    description: Volumes, as in a pod.
                    items:
                      description: A volume that a job adds to its pod.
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
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: 'needs one of emptyDir, configMap, secret and persistentVolumeClaim, such as emptyDir:
                          {}'
                        rule: '[has(self.emptyDir), has(self.configMap), has(self.secret), has(self.persistentVolumeClaim)].exists_one(given,
                          given)'
                    maxItems: 64
                    type: array
                  volumeMounts:
                    description: Where the volumes appear.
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
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the pod.
                    type: object
                  runAsUser:
                    description: The user id. Any but 0 also gives the pod what Pod Security's `restricted` level
                      asks for.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  runAsGroup:
                    description: The group id.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  fsGroup:
                    description: The group that owns the volumes.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  terminationGracePeriodSeconds:
                    description: The time between SIGTERM and SIGKILL. By default, 30.
                    maximum: 86400
                    minimum: 1
                    type: integer
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .script
              message: 'give command or script, not both, such as command: [echo, hello]'
              rule: '!(has(self.command) && size(self.command) > 0 && has(self.script) && size(self.script) > 0)'
            - fieldPath: .command
              message: 'give a command, a script or an image, such as command: [echo, hello]'
              rule: 'has(self.command) && size(self.command) > 0 ? size(self.command[0]) > 0 : has(self.script)
                && size(self.script) > 0 || has(self.scriptFrom) || has(self.image) && size(self.image) > 0'
            - fieldPath: .scriptFrom
              message: give only one of command, script and scriptFrom
              rule: '!has(self.scriptFrom) || !(has(self.command) && size(self.command) > 0 || has(self.script)
                && size(self.script) > 0)'
            - rule: '!has(oldSelf.immutable) || !oldSelf.immutable || (has(self.resources) ? has(oldSelf.resources)
                && self.resources == oldSelf.resources : !has(oldSelf.resources)) && (has(self.timeLimit) ? has(oldSelf.timeLimit)
                && self.timeLimit == oldSelf.timeLimit : !has(oldSelf.timeLimit)) && (has(self.queue) ? has(oldSelf.queue)
                && self.queue == oldSelf.queue : !has(oldSelf.queue)) && (has(self.account) ? has(oldSelf.account)
                && self.account == oldSelf.account : !has(oldSelf.account)) && (has(self.nativeArgs) ? has(oldSelf.nativeArgs)
                && self.nativeArgs == oldSelf.nativeArgs : !has(oldSelf.nativeArgs)) && (has(self.backend) ? has(oldSelf.backend)
                && self.backend == oldSelf.backend : !has(oldSelf.backend)) && (has(self.backendKind) ? has(oldSelf.backendKind)
                && self.backendKind == oldSelf.backendKind : !has(oldSelf.backendKind)) && (has(self.command) ?
                has(oldSelf.command) && self.command == oldSelf.command : !has(oldSelf.command)) && (has(self.script)
                ? has(oldSelf.script) && self.script == oldSelf.script : !has(oldSelf.script)) && (has(self.scriptFrom)
                ? has(oldSelf.scriptFrom) && self.scriptFrom == oldSelf.scriptFrom : !has(oldSelf.scriptFrom)) &&
                (has(self.args) ? has(oldSelf.args) && self.args == oldSelf.args : !has(oldSelf.args)) && (has(self.image)
                ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)) && (has(self.container)
                ? has(oldSelf.container) && self.container == oldSelf.container : !has(oldSelf.container)) && (has(self.workingDir)
                ? has(oldSelf.workingDir) && self.workingDir == oldSelf.workingDir : !has(oldSelf.workingDir)) &&
                (has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env : !has(oldSelf.env)) && (has(self.envFrom)
                ? has(oldSelf.envFrom) && self.envFrom == oldSelf.envFrom : !has(oldSelf.envFrom)) && (has(self.stdin)
                ? has(oldSelf.stdin) && self.stdin == oldSelf.stdin : !has(oldSelf.stdin)) && (has(self.stdout)
                ? has(oldSelf.stdout) && self.stdout == oldSelf.stdout : !has(oldSelf.stdout)) && (has(self.stderr)
                ? has(oldSelf.stderr) && self.stderr == oldSelf.stderr : !has(oldSelf.stderr)) && (has(self.inputs)
                ? has(oldSelf.inputs) && self.inputs == oldSelf.inputs : !has(oldSelf.inputs)) && (has(self.outputs)
                ? has(oldSelf.outputs) && self.outputs == oldSelf.outputs : !has(oldSelf.outputs)) && (has(self.array)
                ? has(oldSelf.array) && self.array == oldSelf.array : !has(oldSelf.array)) && (has(self.runId) ?
                has(oldSelf.runId) && self.runId == oldSelf.runId : !has(oldSelf.runId)) && (has(self.retryId) ?
                has(oldSelf.retryId) && self.retryId == oldSelf.retryId : !has(oldSelf.retryId)) && (has(self.rerunTasks)
                ? has(oldSelf.rerunTasks) && self.rerunTasks == oldSelf.rerunTasks : !has(oldSelf.rerunTasks)) &&
                (has(self.timeLimitWarning) ? has(oldSelf.timeLimitWarning) && self.timeLimitWarning == oldSelf.timeLimitWarning
                : !has(oldSelf.timeLimitWarning)) && (has(self.queueTimeout) ? has(oldSelf.queueTimeout) && self.queueTimeout
                == oldSelf.queueTimeout : !has(oldSelf.queueTimeout)) && (has(self.retry) ? has(oldSelf.retry) &&
                self.retry == oldSelf.retry : !has(oldSelf.retry)) && (has(self.dependsOn) ? has(oldSelf.dependsOn)
                && self.dependsOn == oldSelf.dependsOn : !has(oldSelf.dependsOn)) && (has(self.updatePolicy) ? has(oldSelf.updatePolicy)
                && self.updatePolicy == oldSelf.updatePolicy : !has(oldSelf.updatePolicy)) && (has(self.immutable)
                ? has(oldSelf.immutable) && self.immutable == oldSelf.immutable : !has(oldSelf.immutable)) && (has(self.privileged)
                ? has(oldSelf.privileged) && self.privileged == oldSelf.privileged : !has(oldSelf.privileged)) &&
                (has(self.pod) ? has(oldSelf.pod) && self.pod == oldSelf.pod : !has(oldSelf.pod))'
              message: 'the job is immutable, so only these can change: suspend, cancel, ttlSecondsAfterFinished,
                deletionPolicy'
          status:
            description: What the operator has seen of the job. Fields marked Internal are the operator's own, and
              may change between releases. The others are public.
            properties:
              phase:
                description: Pending (not yet submitted), Queued, Running, Suspended, Succeeded or Failed.
                enum:
                - Pending
                - Queued
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
              reason:
                description: Why the job waits or how it ended, as one word.
                type: string
              message:
                description: Why the job waits or how it ended, as a sentence, with the scheduler's own words.
                type: string
              exitCode:
                description: 0 only on success, 128+n after signal n, and 255 for a failure with no known code.
                type: integer
              signal:
                description: The signal that ended the command, where that is known.
                type: string
              privileged:
                description: What was asked for, and what was given.
                properties:
                  requested:
                    description: Whether the spec asks for privileged mode.
                    type: boolean
                  granted:
                    description: Whether the container, as Kubernetes or AWS stored it, is privileged.
                    type: boolean
                  message:
                    description: Why, where either is true.
                    type: string
                type: object
              backend:
                description: The backend's name, or `pod` for a pod that runs without one.
                type: string
              overflowedFrom:
                description: The members of its pool that it has left, or is leaving, since it waited too long there.
                items:
                  type: string
                type: array
              simulated:
                description: True if a backend of type simulated made this status up, and so nothing ran.
                type: boolean
              nativeId:
                description: The scheduler's id for the job, or the pod's name.
                type: string
              nativeState:
                description: The state as the scheduler names it.
                type: string
              nodes:
                description: The nodes that the latest attempt runs or ran on, where the scheduler names them.
                items:
                  type: string
                type: array
              estimatedStartTime:
                description: When the scheduler expects a queued job to start. A small change of that is not shown.
                format: date-time
                type: string
              workDir:
                description: The folder that the command runs in.
                type: string
              submitTime:
                description: When the attempt was handed to the backend.
                format: date-time
                type: string
              startTime:
                description: When the command started.
                format: date-time
                type: string
              finishTime:
                description: When the job ended.
                format: date-time
                type: string
              usage:
                description: What the run has used.
                properties:
                  wallTime:
                    description: The sum of the times from a command's start to its end.
                    type: string
                  cpuTime:
                    description: The sum of user and system time, where the backend measures it.
                    type: string
                  maxMemory:
                    description: The highest peak of memory on a node, where the backend measures it.
                    type: string
                  attempts:
                    description: How many attempts it covers, if more than one.
                    type: integer
                  longestTime:
                    description: The wall time of the longest of them, if there are several.
                    type: string
                  requested:
                    description: The most that they asked for.
                    properties:
                      cpus:
                        description: CPUs, on all nodes together.
                        type: integer
                      memory:
                        description: Memory per node.
                        type: string
                      timeLimit:
                        description: The time limit.
                        type: string
                    type: object
                  cpuMilliseconds:
                    description: Internal. `cpuTime` before it is rounded, so that short tasks add up.
                    type: integer
                type: object
              results:
                additionalProperties:
                  type: string
                description: The text of the outputs that have a `result` name.
                type: object
              logTail:
                description: The last 2 KiB of a failed job's streams, with the values of Secrets masked.
                type: string
              run:
                description: Counts from 1, and rises with each change to what runs, and when a `fromJob` runs again.
                type: integer
              snapshot:
                description: The script, the ConfigMap values and the rows that this run keeps to.
                properties:
                  revision:
                    description: Counts from 1 in each run, and rises when a new `retryId` finds that any of them
                      has changed.
                    type: integer
                  tasks:
                    description: The tasks of an array that got this revision, if some had succeeded with an earlier
                      one.
                    type: string
                  digests:
                    additionalProperties:
                      type: string
                    description: Internal. The digest of each part, which names the ConfigMap that holds its copy.
                    type: object
                  retryId:
                    description: Internal. The `retryId` that they were read under.
                    type: string
                  reread:
                    description: Internal. They are read again for the next submission.
                    type: boolean
                type: object
              upstreams:
                description: The run of each `fromJob` that this run has read.
                items:
                  description: The run of another job that a `fromJob` input has read, or that is followed task
                    by task.
                  properties:
                    name:
                      description: The other job.
                      type: string
                    run:
                      description: Its `status.run`.
                      type: integer
                    token:
                      description: Internal. Its last submission, which tells that run from one of a job that had
                        the same name.
                      type: string
                    revision:
                      description: Internal. The latest time that tasks of that run were set to run again, as far
                        as this job knows.
                      type: integer
                    perTask:
                      description: Internal. It is followed task by task. `token` is then the id of its array.
                      type: boolean
                  required:
                  - name
                  - run
                  type: object
                type: array
              outdatedBy:
                description: Those of them that have begun a new run since.
                items:
                  type: string
                type: array
              attempts:
                description: The last ten attempts of this run that ended, oldest first. Of an array, those that
                  failed.
                items:
                  description: An attempt that has ended.
                  properties:
                    number:
                      description: Counts from 1 in each run.
                      type: integer
                    index:
                      description: The task of an array that it belongs to.
                      type: integer
                    key:
                      description: That task's key.
                      type: string
                    nativeId:
                      description: The scheduler's id for it, or the pod's name.
                      type: string
                    reason:
                      description: How it ended.
                      type: string
                    exitCode:
                      description: Its exit code.
                      type: integer
                    resources:
                      description: What it asked for, of the things that a retry can raise.
                      properties:
                        memory:
                          description: The memory per node.
                          type: string
                        timeLimit:
                          description: The time limit.
                          type: string
                      type: object
                    privileged:
                      description: Whether it asked for privileged mode, and whether it got it.
                      properties:
                        requested:
                          description: Whether the spec asks for privileged mode.
                          type: boolean
                        granted:
                          description: Whether the container, as Kubernetes or AWS stored it, is privileged.
                          type: boolean
                        message:
                          description: Why, where either is true.
                          type: string
                      type: object
                    submitTime:
                      description: When it was handed to the backend.
                      format: date-time
                      type: string
                    startTime:
                      description: When its command started.
                      format: date-time
                      type: string
                    finishTime:
                      description: When it ended.
                      format: date-time
                      type: string
                  required:
                  - number
                  - reason
                  - exitCode
                  type: object
                type: array
              tasks:
                description: An array's progress.
                properties:
                  total:
                    description: All of the array's tasks.
                    type: integer
                  succeeded:
                    description: Those that succeeded.
                    type: integer
                  failed:
                    description: Those that failed for good.
                    type: integer
                  running:
                    description: Those that have started, and not ended.
                    type: integer
                  queued:
                    description: Those that wait in the scheduler.
                    type: integer
                  pending:
                    description: Those that are not in the scheduler, such as the ones that wait for a retry.
                    type: integer
                  progress:
                    description: Succeeded and total, such as 998/1000.
                    type: string
                  failedIndexes:
                    description: Such as 7,12-15. A long list ends with how many more there are.
                    type: string
                  failedKeys:
                    description: The keys of the first 50 that failed, if the array has a key.
                    items:
                      type: string
                    type: array
                  record:
                    description: 'Where every failed attempt is listed: a file on the site, or a selector for ConfigMaps.'
                    type: string
                required:
                - total
                - succeeded
                - failed
                - running
                - queued
                - pending
                - progress
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              conditions:
                description: Reconciling, Stalled and Ready for Flux; Complete, Failed and Finished for `kubectl
                  wait`.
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
              formatVersion:
                description: Internal. The version of this status; absent means 1. An operator leaves an unknown
                  one alone.
                type: integer
              beganIn:
                description: Internal. The format that this run began in, if that is before 3. Its script keeps
                  that meaning.
                type: integer
              attempt:
                description: Internal. The latest attempt. The operator resumes from it.
                properties:
                  number:
                    description: Counts from 1 in each run.
                    type: integer
                  token:
                    description: Names the attempt in the scheduler and on the site.
                    type: string
                  placement:
                    description: Where it was submitted. It stays there, whatever happens to the spec.
                    properties:
                      kind:
                        description: The backend's kind. Empty for a pod that runs without a backend.
                        type: string
                      name:
                        description: The backend's name.
                        type: string
                      site:
                        description: The backend's type and address at the time.
                        type: string
                      folder:
                        description: The job's folder on the site. Each attempt has a subfolder, named for its token,
                          with its logs.
                        type: string
                    required:
                    - kind
                    - name
                    - site
                    type: object
                  submission:
                    description: Rises when a submission has left no trace, and is made again.
                    type: integer
                  unexplainedErrors:
                    description: How many submissions in a row failed with an error that jobferry does not know.
                    type: integer
                  withdrawing:
                    description: The attempt is being taken back, unless it has started.
                    type: boolean
                  cancelling:
                    description: The attempt is being ended, even if it has started.
                    type: boolean
                  adopted:
                    description: It comes from the site's journal, which does not say whether it was taken back
                      later.
                    type: boolean
                  listed:
                    description: The scheduler's listing has shown it. Only the test jobs of `jobferry doctor` say
                      so.
                    type: boolean
                  instance:
                    description: 'The one job that may start: a pod''s UID, or a digest of a service''s id.'
                    type: string
                  timeLimit:
                    description: The time limit that was asked for, in seconds.
                    type: number
                  memory:
                    description: The memory that was asked for.
                    type: string
                  cpus:
                    description: The CPUs that were asked for, on all nodes together.
                    type: integer
                  footprint:
                    description: What else was asked for.
                    properties:
                      nodes:
                        description: The nodes, if more than one.
                        type: integer
                      gpus:
                        description: The GPUs, on all nodes together.
                        type: integer
                      cpuShare:
                        description: The part of its CPUs that a container asks for, where that is a fraction.
                        type: number
                    type: object
                  givenName:
                    description: The name that an option gave to the job, by which accounting is searched for it.
                    type: string
                required:
                - number
                - token
                - placement
                type: object
              array:
                description: Internal. The state of an array's tasks. The operator resumes from it.
                properties:
                  total:
                    description: The number of indexes that the run has given out.
                    type: integer
                  id:
                    description: Tells this array from that of any other run.
                    type: string
                  key:
                    description: The column that identifies a row. A key keeps its index for the whole run.
                    type: string
                  source:
                    description: 'With a key: digests of the fields that the rows were last read by, and of `retryId`
                      at that time.'
                    type: string
                  rerun:
                    description: Digests of the `spec.rerunTasks` that was last carried out, and of one that a sync
                      may put back.
                    type: string
                  rows:
                    description: A digest of the rows. A ConfigMap that the job owns keeps them for the whole run.
                    type: string
                  numbers:
                    description: A digest of the numbers that the script's directive gives to the tasks.
                    type: string
                  fromScript:
                    description: That directive alone made the array, so its tasks share one working folder.
                    type: boolean
                  placement:
                    description: Where all of the batches are.
                    properties:
                      kind:
                        description: The backend's kind. Empty for a pod that runs without a backend.
                        type: string
                      name:
                        description: The backend's name.
                        type: string
                      site:
                        description: The backend's type and address at the time.
                        type: string
                      folder:
                        description: The job's folder on the site. Each attempt has a subfolder, named for its token,
                          with its logs.
                        type: string
                    required:
                    - kind
                    - name
                    - site
                    type: object
                  remaining:
                    description: The tasks that have not succeeded.
                    type: string
                  cursor:
                    description: The remaining tasks from this index on have had no turn yet.
                    type: integer
                  skipped:
                    description: The tasks before the cursor whose turn is still to come.
                    type: string
                  unmet:
                    description: The tasks that get no turn, since their counterpart has failed or does not exist.
                    type: string
                  dropped:
                    description: The indexes whose rows have been removed.
                    type: string
                  stale:
                    description: The tasks that have been reset, until their live attempt has ended and their folder
                      is set aside.
                    type: string
                  resets:
                    description: The latest resets, oldest first. The first stands for all before it.
                    items:
                      description: Tasks whose results stopped counting at one moment. The tasks that follow them
                        must run again too.
                      properties:
                        revision:
                          description: That moment, in seconds since 1970. It rises with each reset.
                          type: integer
                        indexes:
                          description: The tasks.
                          type: string
                      required:
                      - revision
                      - indexes
                      type: object
                    type: array
                  batches:
                    description: What may be in the scheduler.
                    items:
                      description: Tasks that were recorded together. Each has a position in it, from 0, in the
                        order of the indexes. A batch with `slots` holds allocations in place of tasks, and has
                        no indexes.
                      properties:
                        token:
                          description: With a dot and a position, it names a task's attempt.
                          type: string
                        indexes:
                          description: The tasks.
                          type: string
                        live:
                          description: The positions that have not ended.
                          type: string
                        accepted:
                          description: The live positions that the scheduler has taken.
                          type: string
                        started:
                          description: The live positions that have started.
                          type: string
                        instances:
                          description: For each live position, the start of the UID of the one pod that may run,
                            with commas between.
                          type: string
                        retries:
                          description: How many retries each rule has granted to each of the tasks.
                          items:
                            type: integer
                          type: array
                        submitTime:
                          description: When it was handed to the backend.
                          format: date-time
                          type: string
                        submission:
                          description: Rises from 1 when a submission has left no trace, and is made again.
                          type: integer
                        unexplainedErrors:
                          description: How many submissions in a row failed with an error that jobferry does not
                            know.
                          type: integer
                        withdrawing:
                          description: What has not started is being taken back.
                          type: boolean
                        cancelling:
                          description: All of it is being ended.
                          type: boolean
                        adopted:
                          description: It comes from the site's journal, which does not say whether it was taken
                            back later.
                          type: boolean
                        outdated:
                          description: It was submitted under earlier settings, so what fails is tried again.
                          type: boolean
                        timeLimit:
                          description: The time limit that was asked for, in seconds.
                          type: number
                        memory:
                          description: The memory that was asked for.
                          type: string
                        cpus:
                          description: The CPUs that were asked for, on all nodes together.
                          type: integer
                        footprint:
                          description: What else was asked for.
                          properties:
                            nodes:
                              description: The nodes, if more than one.
                              type: integer
                            gpus:
                              description: The GPUs, on all nodes together.
                              type: integer
                            cpuShare:
                              description: The part of its CPUs that a container asks for, where that is a fraction.
                              type: number
                          type: object
                        givenName:
                          description: The name that an option gave to the job, by which accounting is searched
                            for it.
                          type: string
                        pack:
                          description: The queue on the site through which packed tasks reach the allocations that
                            suit them.
                          type: string
                        slots:
                          description: How many tasks each of these allocations runs at once.
                          type: integer
                        refusal:
                          description: Why no allocation is to be had for these retries, which fail once they have
                            been taken back.
                          properties:
                            index:
                              description: The task.
                              type: integer
                            token:
                              description: The token of its last attempt.
                              type: string
                            reason:
                              description: How it ended.
                              type: string
                            message:
                              description: The same for people.
                              type: string
                            exitCode:
                              description: Its exit code.
                              type: integer
                            signal:
                              description: The signal that ended it.
                              type: string
                          required:
                          - reason
                          - message
                          - exitCode
                          type: object
                      required:
                      - token
                      - indexes
                      - live
                      - submitTime
                      type: object
                    type: array
                  cohorts:
                    description: What waits for another turn.
                    items:
                      description: Tasks that are to be submitted again.
                      properties:
                        indexes:
                          description: The tasks.
                          type: string
                        retries:
                          description: How many retries each rule has granted to each of them.
                          items:
                            type: integer
                          type: array
                        due:
                          description: When their pause ends.
                          format: date-time
                          type: string
                      required:
                      - indexes
                      type: object
                    type: array
                  failure:
                    description: The failure of the task with the lowest index.
                    properties:
                      index:
                        description: The task.
                        type: integer
                      token:
                        description: The token of its last attempt.
                        type: string
                      reason:
                        description: How it ended.
                        type: string
                      message:
                        description: The same for people.
                        type: string
                      exitCode:
                        description: Its exit code.
                        type: integer
                      signal:
                        description: The signal that ended it.
                        type: string
                    required:
                    - reason
                    - message
                    - exitCode
                    type: object
                  halted:
                    description: Why no further task starts, such as a refusal.
                    properties:
                      index:
                        description: The task.
                        type: integer
                      token:
                        description: The token of its last attempt.
                        type: string
                      reason:
                        description: How it ended.
                        type: string
                      message:
                        description: The same for people.
                        type: string
                      exitCode:
                        description: Its exit code.
                        type: integer
                      signal:
                        description: The signal that ended it.
                        type: string
                    required:
                    - reason
                    - message
                    - exitCode
                    type: object
                  scattered:
                    description: Tasks have succeeded in more than one place, so no folder has the files of all.
                    type: boolean
                  packed:
                    description: Tasks have been packed, so one that has written nothing may have no folder.
                    type: boolean
                  setbacks:
                    description: What has gone wrong with the latest allocations.
                    properties:
                      idle:
                        description: How often in a row all have ended without starting a task that waited.
                        type: integer
                      failed:
                        description: How often in a row one has failed without a task.
                        type: integer
                      until:
                        description: When the next may be submitted.
                        format: date-time
                        type: string
                    type: object
                required:
                - total
                - placement
                - remaining
                type: object
              lineage:
                description: Internal. The submissions that have led to this status, to compare with the site's
                  journal.
                properties:
                  id:
                    description: The start of the UID of the object that began it. The job's folders have it in
                      their names.
                    type: string
                  serial:
                    description: How many times a submission has been recorded.
                    type: integer
                  tokens:
                    description: A token for each of the last ten times, oldest first.
                    items:
                      type: string
                    type: array
                  apart:
                    description: No other lineage of this name is the job's own, so none is looked for.
                    type: boolean
                  held:
                    description: It waits to learn whether a run in the journal is its own. That is no time in a
                      queue.
                    type: boolean
                  expiredAt:
                    description: Where the journal has its final status, which stays until the job is deleted.
                    properties:
                      kind:
                        description: The backend's kind. Empty for a pod that runs without a backend.
                        type: string
                      name:
                        description: The backend's name.
                        type: string
                      site:
                        description: The backend's type and address at the time.
                        type: string
                      folder:
                        description: The job's folder on the site. Each attempt has a subfolder, named for its token,
                          with its logs.
                        type: string
                    required:
                    - kind
                    - name
                    - site
                    type: object
                required:
                - id
                type: object
              charges:
                description: Internal. For each backend, what the site's ledger may still lack, or without one all
                  that was used.
                items:
                  description: What some attempts on one backend have asked for and used.
                  properties:
                    backend:
                      description: Where they ran. It has the job's folder if that site keeps a ledger.
                      properties:
                        kind:
                          description: The backend's kind. Empty for a pod that runs without a backend.
                          type: string
                        name:
                          description: The backend's name.
                          type: string
                        site:
                          description: The backend's type and address at the time.
                          type: string
                        folder:
                          description: The job's folder on the site. Each attempt has a subfolder, named for its
                            token, with its logs.
                          type: string
                      required:
                      - kind
                      - name
                      - site
                      type: object
                    covers:
                      description: 'Which attempts: a token, or for each batch its token, an equals sign and the
                        positions.'
                      type: string
                    start:
                      description: When they began, on average.
                      format: date-time
                      type: string
                    end:
                      description: When the last of them ended.
                      format: date-time
                      type: string
                    amounts:
                      additionalProperties:
                        minimum: 0
                        type: number
                      description: The attempts, their seconds, and those times their CPUs, MiB and GPUs. Zeros
                        are left out.
                      type: object
                    isGuess:
                      description: No record says how long they ran, so any other charge for the same attempts outranks
                        this one.
                      type: boolean
                  required:
                  - backend
                  - covers
                  - start
                  - end
                  - amounts
                  type: object
                type: array
              retries:
                description: Internal. How many retries each rule has granted.
                items:
                  type: integer
                type: array
              retryTime:
                description: Internal. When the pause before the next attempt ends.
                format: date-time
                type: string
              workHash:
                description: Internal. A digest of the fields that said what runs, when the run began.
                type: string
              settingsHash:
                description: Internal. A digest of the fields that said how it runs, when the attempt began.
                type: string
              retryHash:
                description: Internal. The same digest without `queueTimeout`, where the spec has one.
                type: string
              reruns:
                description: Internal. The ids that `jobferry rerun` has set. A sync from Git that undoes them runs
                  nothing.
                properties:
                  runId:
                    description: The `runId` that it set.
                    type: string
                  retryId:
                    description: The `retryId` that it set.
                    type: string
                type: object
              leftovers:
                description: Internal. Where earlier attempts left a folder, which is dealt with when the job is
                  deleted.
                items:
                  description: The backend and the folder where an attempt was submitted.
                  properties:
                    kind:
                      description: The backend's kind. Empty for a pod that runs without a backend.
                      type: string
                    name:
                      description: The backend's name.
                      type: string
                    site:
                      description: The backend's type and address at the time.
                      type: string
                    folder:
                      description: The job's folder on the site. Each attempt has a subfolder, named for its token,
                        with its logs.
                      type: string
                  required:
                  - kind
                  - name
                  - site
                  type: object
                type: array
              secretsVersion:
                description: Internal. A digest of the versions of the Secrets that the first attempt in its folder
                  was given.
                type: string
              reads:
                description: Internal. The jobs whose folders this one's links lead to, by the start of their UIDs.
                items:
                  type: string
                type: array
              undelivered:
                description: The latest runs whose outputs were not all delivered. Their folders outlive the job.
                items:
                  type: integer
                type: array
              expired:
                description: 'The time to live has passed: the job''s pods are gone, and its folder is no longer
                  its own.'
                type: boolean
              expiries:
                description: Internal. How often the job has expired, so that no folder's name is used twice.
                type: integer
            type: object
            default:
              observedGeneration: -1
          apiVersion:
            type: string
            description: Always jobferry.dev/v1.
          kind:
            type: string
            description: Always BatchJob.
        required:
        - spec
        type: object
