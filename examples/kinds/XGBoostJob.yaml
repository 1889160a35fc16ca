# Three ranks print where they would meet. Use an image with XGBoost for real work.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: xgboost-ranks
spec:
  xgbReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
            - name: xgboost
              image: python:3.12
              command:
                - python3
                - -c
                - |
                  import os
                  print(os.environ["RANK"], os.environ["WORLD_SIZE"], os.environ["MASTER_ADDR"])
    Worker:
      replicas: 2
      template: *pod
