"""Fits a line with DistributedDataParallel: muster run examples/train.py --workers 3 --local"""

import torch
import torch.distributed as dist

# This module keeps the default group of the moment at which it is imported. If PyTorch imports it later, the group's
# threads outlive the interpreter, and now and then abort the process as it exits.
import torch.distributed.nn

dist.init_process_group("gloo")
rank = dist.get_rank()
# Each rank has data of its own, so only the exchange of gradients can keep the weights equal.
torch.manual_seed(rank)
x = torch.randn(64, 1)
y = 3 * x + 1 + 0.01 * torch.randn(64, 1)

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
for _ in range(50):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()

slope, offset = (weight.item() for weight in model.parameters())
# In one write, because the ranks under one torchrun share a stream.
print(f"rank {rank} of {dist.get_world_size()}: weights {slope} {offset}\n", end="")
del model  # It holds the group too.
dist.destroy_process_group()
