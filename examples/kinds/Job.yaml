# Three pods print their indexes.
apiVersion: batch/v1
kind: Job
metadata:
  name: indexes
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: python:3.12
          command:
            - python3
            - -c
            - |
              import os
              print(os.environ["JOB_COMPLETION_INDEX"])
