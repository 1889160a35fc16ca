"""Cells in real kernels: IPython's with the magic, and muster's own."""

import json

import pytest

from muster import InputError
from muster.jupyter.cell import run_cell
from muster.jupyter.ciao import load_config, read_cell
from support.cluster import IMAGE, ROOT
from support.jobs import PYTHON, TRAIN, assert_trained
from support.muster import BINARY

# Prints the outputs of each cell, and "failed" for a cell that has.
EXECUTE = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
def show(cell, execute_reply, **_):
    for output in cell.outputs:
        print(output.get("text") or "traceback:\\n" + "\\n".join(output["traceback"]))
    print("cell", execute_reply["content"]["status"])
nbclient.NotebookClient(notebook, kernel_name=sys.argv[2], allow_errors=True, on_cell_executed=show).execute()
"""

# Interrupts or kills the kernel once the cell has printed from both ranks.
BREAK_OFF = """
import sys, jupyter_client.manager
manager, client = jupyter_client.manager.start_new_kernel(kernel_name=sys.argv[1])
for cell in sys.argv[3:]:
    last = client.execute(cell)
text = ""
while text.count("] begun") < 2:
    text += client.get_iopub_msg(timeout=100)["content"].get("text", "")
if sys.argv[2] == "interrupt":
    manager.interrupt_kernel()
    while (reply := client.get_shell_msg(timeout=100))["parent_header"]["msg_id"] != last:
        pass
    print(reply["content"]["status"])
manager.shutdown_kernel(now=True)
"""


@pytest.fixture
def jupyter(kube):
    kube.env |= {"PYTHONPATH": str(ROOT / "tools/python"), "MUSTER_BINARY": str(BINARY), "PYTHONDONTWRITEBYTECODE": "1"}
    kube.env["MUSTER_RUN_FLAGS"] = f"--python={PYTHON} --image={IMAGE} -n {kube.namespace.name}"
    kube.spawn([PYTHON, "-m", "muster.jupyter", "install"]).exits(0)
    return kube


def execute(jupyter, kernel, *cells):
    fields = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {"cells": [{**fields, "source": cell} for cell in cells], "metadata": {}}
    (jupyter.folder / "n.ipynb").write_text(json.dumps({**notebook, "nbformat": 4, "nbformat_minor": 4}))
    return jupyter.spawn([PYTHON, "-c", EXECUTE, "n.ipynb", kernel]).exits(0)


@pytest.mark.disruptive
def test_the_example_notebook_trains_through_the_magic(jupyter):
    run = jupyter.spawn([PYTHON, "-c", EXECUTE, ROOT / "examples/train.ipynb", "python3"]).exits(0)
    assert_trained(run, 2)
    assert run.out.count("cell ok") == 2 and run.lines("worker-0")


@pytest.mark.disruptive
@pytest.mark.long
def test_ciaos_cells_run_in_the_kernel(jupyter):
    (jupyter.folder / ".ciao").mkdir()
    config = f"namespace: {jupyter.namespace.name}\ns2i: {{provider: img}}\nimages: {{pytorch: '{IMAGE}'}}\n"
    (jupyter.folder / ".ciao/config.yaml").write_text(config)
    jupyter.env["MUSTER_RUN_FLAGS"] = f"--python={PYTHON}"
    pytorch = "%framework=pytorch\n%master=1\n%worker=1;%cpu=1;%memory=1Gi\n%cleanPolicy=none\n" + TRAIN.read_text()
    tensorflow = f"""%framework=tensorflow
%image={IMAGE}
%ps=1
%worker=1
import tensorflow as tf
cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
server = tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id)
if cluster.task_type == "ps":
    server.join()
with tf.Graph().as_default(), tf.device("/job:ps"), tf.compat.v1.Session(server.target) as session:
    print("product", session.run(tf.constant(6) * 7))
"""
    run = execute(jupyter, "muster", pytorch, tensorflow)
    assert_trained(run, 2)
    assert "product 42" in run.lines("worker-0") and run.out.count("cell ok") == 2
    assert "no image is built" in run.out and "%cleanPolicy has no effect" in run.out


MAGIC = ["%load_ext muster", "%%muster --workers 2\n\n"]
KERNEL = ["%framework=pytorch\n%worker=2\n"]
BOTH = pytest.mark.parametrize("kernel, cells", [("python3", MAGIC), ("muster", KERNEL)], ids=["magic", "kernel"])


@BOTH
@pytest.mark.own_cluster
def test_a_failed_job_fails_the_cell_at_its_own_line(jupyter, kernel, cells):
    run = execute(
        jupyter, kernel, *cells[:-1], cells[-1] + 'text = """\n%worker=9\n"""\nraise ValueError(text.strip())'
    )
    traceback = run.out.split("traceback:")[1]
    assert 'cell.py", line 6' in traceback and "ValueError: %worker=9" in traceback and "cell error" in traceback


@BOTH
@pytest.mark.own_cluster
@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_breaking_off_leaves_no_pod(jupyter, kernel, cells, how):
    cells = [*cells[:-1], cells[-1] + "import signal\nprint('begun')\nsignal.pause()"]
    run = jupyter.spawn([PYTHON, "-c", BREAK_OFF, kernel, how, *cells]).exits(0)
    if how == "interrupt":
        assert run.out == "error\n" and jupyter.namespace.session_objects() == []
    jupyter.await_no_processes()


def test_a_cells_limits_outrank_the_config():
    config = {"worker": {"cpu": "100m", "memory": "100Mi"}, "ps": {"cpu": 1}}
    job = read_cell("x = (5\n% 2)\n%framework=tensorflow\n%worker=2;%cpu=1\n\nprint(x)", config)
    assert job.code == "x = (5\n% 2)\n\n\n\nprint(x)"
    assert [flag for flag in job.flags if "resources" in flag] == ["--resources=worker:cpu=1,memory=100Mi"]


@pytest.mark.parametrize(
    "cell, words",
    [
        ("%worker=1", "needs a line %framework"),
        ("%framework=jax", 'unknown framework "jax"'),
        ("%framework=pytorch\n%workers=1", 'did you mean "worker"'),
        ("%framework=pytorch\n%worker=-1", "number of replicas"),
        ("%framework=pytorch\n%worker=1;%mem=1Gi", 'unknown limit "mem"'),
    ],
)
def test_bad_magics_are_refused(cell, words):
    with pytest.raises(InputError, match=words):
        read_cell(cell, {})


def test_another_programs_config_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "config.yaml").write_text("namespace: theirs\nlearning_rate: 0.1\n")
    assert load_config() == {}
    (tmp_path / "config.yaml").write_text("namespace: mine\n")
    assert load_config() == {"namespace": "mine"}


def test_a_cells_flags_outrank_the_common_ones(monkeypatch):
    monkeypatch.setenv("MUSTER_BINARY", str(BINARY))
    monkeypatch.setenv("MUSTER_RUN_FLAGS", "--image=common:1 -e A=1 --kubeconfig=/dev/null")
    shown = []
    run_cell("pass", ["--image=own:1", "-e", "B=2", "--dry-run"], lambda _, text: shown.append(text))
    (text,) = shown
    assert "own:1" in text and "common:1" not in text and "name: A" in text and "name: B" in text
