# Two processes print where they would meet. Use an image with JAX for real work.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: jax-ranks
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: jax
              image: python:3.12
              command:
                - python3
                - -c
                - |
                  import os
                  print(os.environ["PROCESS_ID"], os.environ["NUM_PROCESSES"], os.environ["COORDINATOR_ADDRESS"])
