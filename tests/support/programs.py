"""Small programs for Ray and Dask, which show where their work was done."""

# It exits with the status in the variable STATUS.
RAY_TASKS = """
import os, sys, ray
ray.init()
nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
where = ray.remote(lambda: ray.get_runtime_context().get_node_id())
pinned = [ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, False) for node in nodes]
used = set(ray.get([where.options(scheduling_strategy=each).remote() for each in pinned]))
print(sys.argv[1:], "ran on", len(used), "nodes")
sys.exit(int(os.environ.get("STATUS", 0)))
"""

# Its argument is the number of workers to wait for.
DASK_SUM = """
import sys, distributed
with distributed.Client(timeout=100) as client:
    client.wait_for_workers(int(sys.argv[1]))
    workers = list(client.nthreads())
    parts = [client.submit(sum, range(at + 1, 101, len(workers)), workers=[each]) for at, each in enumerate(workers)]
    print("sum", sum(client.gather(parts)), "from", len(workers), "workers")
"""
