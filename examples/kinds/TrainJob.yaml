# Two nodes add up their ranks, on Kubeflow Trainer's runtime for PyTorch.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: train
spec:
  runtimeRef: {name: torch-distributed}
  trainer:
    image: pytorch/pytorch:2.9.0-cuda12.8-cudnn9-runtime
    numNodes: 2
    command:
      - torchrun
      - --no-python
      - python3
      - -c
      - |
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        total = torch.tensor([dist.get_rank()])
        dist.all_reduce(total)
        print("the ranks add up to", total.item())
        dist.destroy_process_group()
