# Three ranks add up their numbers.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: sum-ranks
spec:
  pytorchReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.9.0-cuda12.8-cudnn9-runtime
              command:
                - python3
                - -c
                - |
                  import torch, torch.distributed as dist
                  dist.init_process_group("gloo")
                  total = torch.tensor([dist.get_rank()])
                  dist.all_reduce(total)
                  print("the ranks add up to", total.item())
                  dist.destroy_process_group()
    Worker:
      replicas: 2
      template: *pod
