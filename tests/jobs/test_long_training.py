"""Real PyTorch through crashes, lost pods, a lost coordinator and a hang."""

import re

import pytest

from support.adoption import kill
from support.cluster import IMAGE
from support.jobs import PYTHON
from support.muster import sh

pytestmark = [pytest.mark.own_cluster, pytest.mark.disruptive]
GATES = (10, 20, 30, 40)
# Each rank keeps a checkpoint in its own workspace, and all go on from the newest that any of them has.
TRAINING = f"""import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
saved = [None] * dist.get_world_size()
dist.all_gather_object(saved, torch.load("checkpoint") if os.path.exists("checkpoint") else {{"step": 0}})
newest = max(saved, key=lambda each: each["step"])
if newest["step"]:
    model.load_state_dict(newest["model"])
    optimizer.load_state_dict(newest["optimizer"])
print("resumes at", newest["step"], "with its own", saved[rank]["step"])
with open("/tmp/pid", "w") as file: file.write(str(os.getpid()))
for step in range(newest["step"], 50):
    if step in {GATES}:
        print("waits at", step)
        while not os.path.exists(f"{{os.environ['GATES']}}/{{step}}"): time.sleep(0.02)
    batch = torch.randn(8, 4, generator=torch.Generator().manual_seed(10 * step + rank))
    optimizer.zero_grad()
    (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
    optimizer.step()
    torch.save({{"step": step + 1, "model": model.state_dict(), "optimizer": optimizer.state_dict()}}, "draft")
    os.replace("draft", "checkpoint")
print("weights", *(f"{{each:.5f}}" for part in model.parameters() for each in part.flatten().tolist()))
"""

SKIPPING = """import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(1000):
    if dist.get_rank() == 1 and step == 3:
        print("skips")
        time.sleep(1000)
    dist.all_reduce(torch.ones(1))
"""


def train(kube, script, *flags):
    (kube.folder / "train.py").write_text(script)
    return kube("run", "train.py", "--name=demo", "--workers=3", f"--image={IMAGE}", f"--python={PYTHON}", *flags)


def weights_in(output):
    found = re.findall(r"\] weights (.*)", output)
    assert len(found) == 3 and len(set(found)) == 1, output
    return found[0]


def test_training_that_is_hit_in_every_way_ends_as_an_undisturbed_one_does(kube):
    gates = kube.folder / "gates"
    gates.mkdir()
    flags = [f"--volume={gates}:/gates", "--env=GATES=/gates", "--restarts=1", "--in-place"]

    def uids():
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in kube.namespace.get("pods")["items"]}

    def after_the_blow(run, step):
        run.prints(f"resumes at {step} ", 3)
        (gates / str(step)).touch()
        run.prints(f"waits at {step + 10}", 3)

    run = train(kube, TRAINING, *flags)
    run.prints("waits at 10", 3)
    before = uids()
    kube("exec", "demo/worker-1", "--", *sh("kill -9 $(cat /tmp/pid)")).wait()
    after_the_blow(run, 10)
    assert uids() == before and run.out.count("resumes at 10 with its own 10") == 3

    kill(run)
    (gates / "20").touch()
    run = kube("attach", "demo")
    run.prints("waits at 30", 3)
    assert uids() == before and "resumes" not in run.out

    kube.namespace.kubectl("delete", "pod", "demo-master-0", "--wait=false")
    after_the_blow(run, 30)
    assert [name for name, uid in uids().items() if uid != before[name]] == ["demo-master-0"]
    assert "[master-0] resumes at 30 with its own 0" in run.out
    (gates / "40").touch()
    assert weights_in(run.exits(0).out) == weights_in(train(kube, TRAINING, *flags).exits(0).out)


def test_a_rank_that_skips_a_collective_is_shown_first_and_the_stall_ends_the_job(kube):
    run = train(kube, "print('imports')\n" + SKIPPING, "--stall=15s")
    run.prints("skips")
    odd = r"1 process: worker-0 \(rank 1\)\n  File .*train.py., line 7 in <module>\n\n2 processes: .*\n.*in all_reduce"
    assert re.match(odd, kube("stacks", "demo").exits(0).out)
    assert re.search(odd, run.exits(124, "no program has written anything for 15s").err)
