# A cluster of Ray that lasts for one command.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: ray-job
spec:
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              image: rayproject/ray:2.52.0
    workerGroupSpecs:
      - groupName: small
        replicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: rayproject/ray:2.52.0
