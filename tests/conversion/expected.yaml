csc-gpu.slurm:
  name: fold-proteines
  account: project_2001234
  queue: main
  timeLimit: 1d12h
  resources: {cpu: 5, gpu: 2, gpuModel: a100}
  nativeArgs: [--ntasks=2, --mem-per-cpu=3000]
csc-mpi.slurm:
  name: ocean
  account: "089"
  queue: wide
  timeLimit: 45m30s
  resources: {nodes: 2, tasksPerNode: 12, memory: 6Gi}
aalto.slurm:
  name: aalto
  timeLimit: 25m
  resources: {memory: 750Mi}
  nativeArgs: [-n 1, --output=walk_%A_%a.log]
dmog.slurm:
  name: render
  workingDir: /tmp
  stdout: render.log
  stderr: render.log
  queue: main
  timeLimit: 2d3h
  resources: {nodes: 1, gpu: 1}
  nativeArgs: [--export=ALL, --ntasks=6, --comment=first try]
ucl.sge:
  name: tile-blocks
  timeLimit: 1h30m
  workingDir: /tmp
  resources: {cpu: 3}
  nativeArgs: [-l h_vmem=2G]
wynton.sge:
  name: wynton
  timeLimit: 1d12h
  nativeArgs: [-S /bin/bash, -cwd, -r y, -j y, -o dock.log, -l mem_free=300M]
serial.sge:
  name: serial
miami.lsf:
  name: reef
  account: corals
  queue: general
  timeLimit: 2h15m
  resources: {nodes: 2, tasksPerNode: 4}
  nativeArgs: [-o reef.%J.%I.out, "-R 'rusage[mem=900]'", -N, -u alice@example.org]
olcf.lsf:
  name: plasma7
  account: ABC321
  timeLimit: 1h30m
  nativeArgs: [-nnodes 4, -alloc_flags 'smt2 nvme', -o plasma.out, -e plasma.err]
alcf.pbs:
  name: alcf
  account: Turbines
  queue: prod
  timeLimit: 3h
  nativeArgs: ["-l select=10:system=polaris", -l place=scatter, "-l filesystems=home:eagle"]
ncar.pbs:
  name: storm-members
  account: UABC0001
  queue: main
  timeLimit: 40m
  resources: {nodes: 1, tasksPerNode: 8, cpu: 4, memory: 100Gi, gpu: 2}
  nativeArgs: [-j oe, -k eod]
ghent.torque:
  name: spectra
  timeLimit: 8h
  resources: {nodes: 1, cpu: 6, memory: 12Gi}
  nativeArgs: [-m ae]
