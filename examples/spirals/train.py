"""Trains the network on all ranks, each with points of its own. docs/tutorial.md goes through it."""

import argparse
import sys

import torch
import torch.distributed as dist

# Imported later, this module would keep the group's threads alive, which now and then aborts the process as it exits.
import torch.distributed.nn
from spirals.data import points
from spirals.model import network


def train(steps: int, rate: float, is_debugged: bool) -> None:
    rank = dist.get_rank()
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    for step in range(steps):
        inputs, spirals = points(128, seed=step * dist.get_world_size() + rank)
        loss = torch.nn.functional.cross_entropy(model(inputs), spirals)
        if is_debugged and rank == 1 and step == 10:
            breakpoint()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 49:
            print(f"\rstep {step + 1} of {steps}, loss {loss.item():.3f}", end="", file=sys.stderr)
    print(file=sys.stderr)

    inputs, spirals = points(2000, seed=-1)
    torch.save(model.module.state_dict(), "model.pt")
    if rank == 0:
        print(f"accuracy {(model.module(inputs).argmax(1) == spirals).float().mean():.2f}")


parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--debug", action="store_true", help="stop rank 1 in pdb at the tenth step")
flags = parser.parse_args()
dist.init_process_group("gloo")
train(flags.steps, flags.lr, flags.debug)
dist.destroy_process_group()
