# A scheduler and two workers, which stay until they are deleted.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dask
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
      selector: {dask.org/cluster-name: dask, dask.org/component: scheduler}
      ports: [{name: tcp-comm, port: 8786, targetPort: tcp-comm}]
  worker:
    replicas: 2
    spec:
      containers:
        - name: worker
          image: ghcr.io/dask/dask:latest
          command: [dask, worker, --name, "$(DASK_WORKER_NAME)"]
