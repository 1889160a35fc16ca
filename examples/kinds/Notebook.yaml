# A Jupyter server, with a workspace that outlives it.
apiVersion: kubeflow.org/v1
kind: Notebook
metadata:
  name: notebook
spec:
  template:
    spec:
      containers:
        - name: notebook
          image: quay.io/jupyter/base-notebook
