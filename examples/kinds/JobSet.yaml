# One Job of two pods, which print their indexes.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: set
spec:
  replicatedJobs:
    - name: workers
      template:
        spec:
          completionMode: Indexed
          completions: 2
          parallelism: 2
          backoffLimit: 0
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
