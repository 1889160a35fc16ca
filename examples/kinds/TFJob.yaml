# Two workers add up their numbers.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: sum-workers
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.20.0
              command:
                - python3
                - -c
                - |
                  import tensorflow as tf
                  strategy = tf.distribute.MultiWorkerMirroredStrategy()
                  print("the workers add up to", strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), axis=None))
