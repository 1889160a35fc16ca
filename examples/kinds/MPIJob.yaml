# Two ranks print the names of their hosts.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: hosts
spec:
  slotsPerWorker: 1
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: mpioperator/mpi-pi:openmpi
              command: [mpirun, --allow-run-as-root, -n, "2", hostname]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: mpioperator/mpi-pi:openmpi
