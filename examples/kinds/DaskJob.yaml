# A cluster of Dask that lasts for one program.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: dask-job
spec:
  job:
    spec:
      restartPolicy: Never
      containers:
        - name: runner
          image: ghcr.io/dask/dask:latest
          command:
            - python3
            - -c
            - |
              from dask.distributed import Client
              print(Client().submit(sum, range(100)).result())
  cluster:
    spec:
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: ghcr.io/dask/dask:latest
              command: [dask, scheduler]
              ports: [{name: tcp-comm, containerPort: 8786}]
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: dask-job, dask.org/component: scheduler}
          ports: [{name: tcp-comm, port: 8786, targetPort: tcp-comm}]
      worker:
        replicas: 2
        spec:
          containers:
            - name: worker
              image: ghcr.io/dask/dask:latest
              command: [dask, worker, --name, "$(DASK_WORKER_NAME)"]
