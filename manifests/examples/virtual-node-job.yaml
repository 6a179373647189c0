# An ordinary Job. Its runtimeClassName sends it to Slurm, through the sandbox's virtual node.
apiVersion: batch/v1
kind: Job
metadata:
  name: virtual-node-job
spec:
  backoffLimit: 0
  template:
    spec:
      runtimeClassName: jobferry-hpc
      restartPolicy: Never
      containers:
      - name: main
        # The sandbox has no registry, so this is a file on the site.
        image: ~/busybox.sif
        command: [echo, "Hello from pod $(HOSTNAME), which is a Slurm job"]
