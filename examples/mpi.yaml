# Four MPI ranks. The source is delivered to each replica and compiled there.
name: mpi
roles:
  worker:
    replicas: 4
    image: example/mpi  # any image with sh, a C compiler, and Open MPI or MPICH
    files: [allreduce.c]
tasks:
  compile:
    each: worker
    command: [mpicc, -o, allreduce, allreduce.c]
  solve:
    mpi: worker
    after: [compile]
    command: [./allreduce]
until: solve
