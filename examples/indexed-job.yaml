# Three pods, of which the first collects a greeting from each of the others.
#   muster submit examples/indexed-job.yaml -f --local
apiVersion: v1
kind: Service
metadata: {name: ranks}
spec:
  clusterIP: None
  selector: {job-name: greet}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: greet}
data:
  greet.py: |
    import os, socket, time
    index, first = int(os.environ["JOB_COMPLETION_INDEX"]), (os.environ["FIRST"], 23517)
    if index == 0:
        with socket.create_server(("", first[1])) as server:
            for _ in range(2):
                print(server.accept()[0].recv(100).decode())
    while index > 0:
        try:
            socket.create_connection(first).sendall(b"hello from %d" % index)
            break
        except OSError:
            time.sleep(0.1)
---
apiVersion: batch/v1
kind: Job
metadata: {name: greet}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    spec:
      subdomain: ranks
      restartPolicy: Never
      containers:
        - name: greet
          image: python:3.12
          command: [python3, /code/greet.py]
          env: [{name: FIRST, value: greet-0.ranks}]
          volumeMounts: [{name: code, mountPath: /code}]
      volumes: [{name: code, configMap: {name: greet}}]
