---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronbatchjobs.jobferry.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: jobferry.dev
  scope: Namespaced
  names:
    kind: CronBatchJob
    plural: cronbatchjobs
    singular: cronbatchjob
    shortNames:
    - cbj
    categories:
    - jobferry
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Schedule
      type: string
      jsonPath: .spec.schedule
    - name: Timezone
      type: string
      jsonPath: .spec.timeZone
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Active
      type: string
      jsonPath: .status.active[0]
    - name: Last-Schedule
      type: date
      jsonPath: .status.lastScheduleTime
    - name: Last-Success
      type: date
      jsonPath: .status.lastSuccessfulTime
    - name: Next
      type: string
      jsonPath: .status.nextScheduleTime
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: Makes a BatchJob at set times, as a CronJob makes a Job.
        properties:
          metadata:
            type: object
          spec:
            description: When to make a job, and which.
            properties:
              schedule:
                description: The minute, hour, day of the month, month and day of the week, as in cron. Or a word
                  such as @daily.
                maxLength: 512
                pattern: ^\s*(@[a-z]+|\S+(\s+\S+){4})\s*$|$ - five fields such as "30 2 * * 1-5", or @daily
                type: string
              timeZone:
                description: The schedule's time zone, such as Europe/Oslo. By default, UTC.
                maxLength: 64
                minLength: 1
                type: string
              jobTemplate:
                description: The BatchJob that each tick makes.
                properties:
                  metadata:
                    description: Its labels and annotations.
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for each job.
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for each job.
                        type: object
                    type: object
                  spec:
                    description: What it runs, and how. An edit reaches only later jobs.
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
                      backend:
                        description: 'The BatchBackend of this name, else the ClusterBatchBackend. Absent: the default
                          one, else a pod.'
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
                        description: A script in a ConfigMap. It is read when a run begins, and a change to it runs
                          nothing.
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
                        description: Run the image apart from the site's folders and variables, on a batch system
                          that has a login.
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
                                  description: A path on the site, or one relative to the working folder. By default,
                                    a folder on the node's disk.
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
                            description: Replace `$(NAME)` and `$$` in `command`, `args` and `env`, as Kubernetes
                              does.
                            type: boolean
                          mergeStreams:
                            description: Send errors to the same log as output, in order, and note when that log
                              grows.
                            type: boolean
                        type: object
                      workingDir:
                        description: An existing folder to run in. By default a new one on a batch system, and the
                          image's in a pod.
                        maxLength: 4096
                        pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                        type: string
                      env:
                        description: Environment variables. Of two with one name, the later wins; a job's follow
                          its backend's.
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
                                      description: The BatchJob's metadata.name, .namespace, .uid, .labels['KEY']
                                        or .annotations['KEY'].
                                      maxLength: 400
                                      pattern: ^metadata\.(name|namespace|uid|(labels|annotations)\['[^']+'\])$|$
                                        - a path such as metadata.name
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
                        description: A file for the command's output, relative to its working folder. Each attempt
                          replaces it. Output is appended only if tasks of an array could share the file, or if
                          a directive says to append.
                        maxLength: 4096
                        pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                        type: string
                      stderr:
                        description: A file for the command's errors, relative to its working folder. It is written
                          as `stdout` is.
                        maxLength: 4096
                        pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                        type: string
                      inputs:
                        description: Files that the site or the pod fetches before the command starts.
                        items:
                          description: A file or folder that is put in the working folder before the command starts.
                          properties:
                            path:
                              description: Where it goes, relative to the working folder. `$(NAME)` stands for a
                                variable of an array.
                              maxLength: 1024
                              pattern: ^([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.)(/([^./\x00\r\n][^/\x00\r\n]*|\.[^./\x00\r\n][^/\x00\r\n]*|\.\.[^/\x00\r\n]+|\.))*/?$|$
                                - a path within the working folder, such as data/ref.fa
                              type: string
                            url:
                              description: Where to fetch it. An s3 or swift URL that ends with a slash is a folder.
                              maxLength: 4096
                              pattern: ^(https?://[^\s\x00]+|(s3|swift)://[^/\x00\r\n]+/[^\x00\r\n]*)$|$ - an http,
                                https, s3 or swift URL, such as s3://bucket/key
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
                              description: A BatchJob that must succeed first. `path` becomes a folder with what
                                that job made.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$|$ - a name such as my-data
                              type: string
                            upload:
                              description: The digest of a folder that `jobferry upload` has sent to the site. `path`
                                gets a copy of it.
                              pattern: ^sha256:[0-9a-f]{64}$|$ - what `jobferry upload` has printed
                              type: string
                            shared:
                              description: All tasks of a run share one copy of the upload, and `path` is a link
                                to that.
                              type: boolean
                            sha256:
                              description: The digest that the file must have. A file that has it already is not
                                fetched again.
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
                          - message: 'give one of url, configMapKeyRef, secretKeyRef, fromJob and upload, such as
                              url: s3://bucket/key'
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
                              pattern: ^(https?://[^\s\x00]+|(s3|swift)://[^/\x00\r\n]+/[^\x00\r\n]*)$|$ - an http,
                                https, s3 or swift URL, such as s3://bucket/key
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
                                description: The variables for the columns of a list that has no header. A first
                                  row with these names is skipped.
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
                                description: 'Rows that begin with this text, such as #, are left out. If it is
                                  empty, every row is data.'
                                maxLength: 16
                                type: string
                            required:
                            - configMapKeyRef
                            type: object
                          key:
                            description: The column that identifies a row. An edit of the rows then runs only those
                              that are new or changed.
                            maxLength: 256
                            type: string
                            x-kubernetes-validations:
                            - message: must be letters, digits and _, with no digit first, such as MY_VAR
                              rule: self.matches(r'^[A-Za-z_][A-Za-z0-9_]*$')
                          parallelism:
                            description: The most tasks that are queued or running at once. By default, the backend's
                              maxJobs.
                            maximum: 100000
                            minimum: 1
                            type: integer
                          maxFailed:
                            description: Once more tasks than this have failed for good, no further task starts.
                              By default, all start.
                            maximum: 1000000
                            minimum: 0
                            type: integer
                          pack:
                            description: Run the tasks inside a few allocations, and not each as a job of the scheduler.
                            properties:
                              allocations:
                                description: The most allocations that are queued or running at once. By default,
                                  1.
                                maximum: 256
                                minimum: 1
                                type: integer
                              slots:
                                description: The tasks that run at once in each. It asks for this many times a task's
                                  resources. By default, 1.
                                maximum: 1024
                                minimum: 1
                                type: integer
                              timeLimit:
                                description: An allocation's time limit. By default 1h, or twice that of a task
                                  if that is longer.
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
                        description: Change it to try a failed job again, in the same run. Of an array, only what
                          has not succeeded.
                        maxLength: 4096
                        pattern: ^[^\x00\r\n]*$|$ - one line with no NUL, such as hello
                        type: string
                      rerunTasks:
                        description: Set or change it to run some tasks of an array again, in the same run.
                        properties:
                          indexes:
                            description: Their indexes, such as "3,7-9".
                            maxLength: 4096
                            pattern: ^[0-9]{1,6}(-[0-9]{1,6})?(,[0-9]{1,6}(-[0-9]{1,6})?)*$|$ - indexes such as
                              "3,7-9"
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
                            description: The topmost process with a handler (Script, the default), or all that the
                              command started (Tasks).
                            enum:
                            - Script
                            - Tasks
                            type: string
                        type: object
                      queueTimeout:
                        description: The longest that an attempt may wait in the scheduler. Past it the job ends
                          as QueueTimeout.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration above zero, such as 90s, 1h30m or 2d
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                      retry:
                        description: When to try again. The first rule that matches a failure decides, and each
                          has its own count.
                        items:
                          description: Which failures to retry, how often, and with how much more memory or time.
                          properties:
                            reasons:
                              description: The reasons that it matches. Lost, NodeLost and Cancelled match only
                                where they are named.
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
                              description: The exit codes that it matches. A rule with neither list matches any
                                failure of the command.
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
                              description: 'Each task of this array waits only for its counterpart in that one:
                                by key, or else by index.'
                              type: boolean
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: 'perTask goes only with condition: Succeeded'
                            rule: '!has(self.perTask) || !self.perTask || !has(self.condition) || self.condition
                              == ''Succeeded'''
                        maxItems: 256
                        type: array
                      suspend:
                        description: Hold what has not started. What is running goes on.
                        type: boolean
                      cancel:
                        description: End the job as Cancelled. Setting it back runs nothing again.
                        type: boolean
                      updatePolicy:
                        description: New work or a new `fromJob` run starts a run after this one (Wait), in its
                          place, or not at all.
                        enum:
                        - Wait
                        - Replace
                        - Ignore
                        type: string
                      immutable:
                        description: Refuse every edit but of suspend, cancel, ttlSecondsAfterFinished and deletionPolicy.
                        type: boolean
                      ttlSecondsAfterFinished:
                        description: Delete the finished job after this long. If Flux or Argo CD owns it, the object
                          stays.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      deletionPolicy:
                        description: Whether its working folders and logs outlive it on the site (Retain, the default)
                          or not (Delete).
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
                            description: '`default`, or one that the ClusterBatchBackend lists. Without it the pod
                              gets no token.'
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
                              - message: 'needs one of emptyDir, configMap, secret and persistentVolumeClaim, such
                                  as emptyDir: {}'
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
                            description: The user id. Any but 0 also gives the pod what Pod Security's `restricted`
                              level asks for.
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
                      rule: '!(has(self.command) && size(self.command) > 0 && has(self.script) && size(self.script)
                        > 0)'
                    - fieldPath: .command
                      message: 'give a command, a script or an image, such as command: [echo, hello]'
                      rule: 'has(self.command) && size(self.command) > 0 ? size(self.command[0]) > 0 : has(self.script)
                        && size(self.script) > 0 || has(self.scriptFrom) || has(self.image) && size(self.image)
                        > 0'
                    - fieldPath: .scriptFrom
                      message: give only one of command, script and scriptFrom
                      rule: '!has(self.scriptFrom) || !(has(self.command) && size(self.command) > 0 || has(self.script)
                        && size(self.script) > 0)'
                required:
                - spec
                type: object
              concurrencyPolicy:
                description: 'While an earlier job is unfinished: start anyway (Allow, the default), wait (Forbid),
                  or cancel it.'
                enum:
                - Allow
                - Forbid
                - Replace
                type: string
              startingDeadlineSeconds:
                description: How late a tick's job may be made. By default, until the next tick.
                maximum: 2147483647
                minimum: 0
                type: integer
              suspend:
                description: Make no further jobs. Those that exist go on.
                type: boolean
              successfulJobsHistoryLimit:
                description: How many jobs that have succeeded are kept. By default, 3.
                maximum: 2147483647
                minimum: 0
                type: integer
              failedJobsHistoryLimit:
                description: How many jobs that have failed are kept. By default, 1.
                maximum: 2147483647
                minimum: 0
                type: integer
            required:
            - schedule
            - jobTemplate
            type: object
          status:
            description: The last and the next tick.
            properties:
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              conditions:
                description: Ready, and Stalled while the schedule cannot be read.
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
              active:
                description: The names of its first hundred unfinished jobs.
                items:
                  type: string
                type: array
              lastScheduleTime:
                description: The latest tick that made a job.
                format: date-time
                type: string
              lastSuccessfulTime:
                description: When one of its jobs last succeeded.
                format: date-time
                type: string
              nextScheduleTime:
                description: The next tick. It is absent while the schedule is suspended.
                format: date-time
                type: string
              settledUntil:
                description: Internal. No tick up to this time gets a job any more.
                format: date-time
                type: string
              lastJobUid:
                description: Internal. The one job that may start for the latest tick.
                type: string
              followed:
                description: Internal. The time zone and the schedule as they were last seen.
                type: string
            type: object
            default:
              observedGeneration: -1
          apiVersion:
            type: string
            description: Always jobferry.dev/v1.
          kind:
            type: string
            description: Always CronBatchJob.
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 52 characters, such as nightly
          rule: size(self.metadata.name) <= 52
