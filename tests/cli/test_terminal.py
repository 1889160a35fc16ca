"""Debuggers, progress bars and Ctrl-C, in a real terminal."""

import re
import shutil

import pytest

from support.cluster import IMAGE, ROOT, cluster_tool
from support.jobs import ENGINES
from support.muster import BUILD
from support.project import Project
from support.terminal import Terminal

STOPS = """import os, time
rank = int(os.environ["RANK"])
word = "goes on"
if rank > 0:
    breakpoint()
time.sleep(0)  # Python 3.13 stops a line earlier than 3.12, so a step ends here or on the next line.
print(word)
"""
BARS = """import os, sys, time
for done in range(1, 4): print(f"\\r{done}/4 \\u2588", end="", file=sys.stderr)
print("a line")
while not os.path.exists("go"): time.sleep(0.02)
print("\\r4/4 done", file=sys.stderr)
"""


def in_terminal(muster, code, *flags):
    project = Project(muster, {"main.py": code})
    return Terminal.of_muster(muster, "run", f"--image={IMAGE}", *flags, "--", "python3", "main.py", cwd=project.folder)


def test_each_rank_that_stops_gets_its_own_prompt_in_turn(muster):
    with in_terminal(muster, STOPS, "--workers=3") as terminal:
        terminal.shows("has stopped in its debugger too")
        for name in (
            first := terminal.prompts(),
            {"worker-0 rank 1": "worker-1 rank 2", "worker-1 rank 2": "worker-0 rank 1"}[first],
        ):
            assert terminal.prompts() == name
            terminal.type("p rank * 111\n")
            terminal.shows(f"^{name[-1] * 3}$")
            assert terminal.prompts() == name
            terminal.type("next\n")
            assert terminal.prompts() == name
            terminal.type(f"!word = 'changed {name[-1]}'\n")
            terminal.prompts()
            terminal.type("continue\n")
            terminal.shows(rf"^\[{name.split()[0]}\] changed {name[-1]}$")
        terminal.exits(0)


@pytest.mark.parametrize("key, status", [("\x03", 130), ("\x04", 1)])
def test_ctrl_c_or_ctrl_d_at_a_prompt_ends_the_job(local, key, status):
    with in_terminal(local, "breakpoint()\nprint('goes on')") as terminal:
        assert terminal.prompts() == "master-0 rank 0"
        terminal.type("interact\n")
        terminal.shows(r"^>>>\Z")
        terminal.type("6 * 7\n")
        terminal.shows(r"^42\n>>>\Z")
        terminal.type("\x04")
        terminal.prompts()
        terminal.type(key)
        terminal.exits(status)


def test_a_bar_has_one_row_for_each_source_and_leaves_its_last_state(muster):
    with in_terminal(muster, BARS, "--workers=2") as terminal:
        terminal.shows(r"a line(?s:.*)a line(?s:.*)\n\[master-0\] 3/4 \u2588\n\[worker-0\] 3/4 \u2588\Z")
        for replica in ("worker-0", "master-0"):
            muster("exec", f"demo/{replica}", "--", "touch", "code/go").wait()
        assert sorted(re.findall(r"^.*/4.*", terminal.exits(0).text, re.M)) == [
            "[master-0] 4/4 done",
            "[worker-0] 4/4 done",
        ]
    assert [line[:3] for line in muster("logs", "demo").exits(0).lines("worker-0") if "/4" in line] == [
        "1/4",
        "2/4",
        "3/4",
        "4/4",
    ]


def test_ctrl_c_twice_ends_a_stubborn_program_and_keeps_the_replicas(muster):
    code = "import signal, time\nsignal.signal(15, lambda *_: print('no'))\nprint('runs')\ntime.sleep(300)"
    with in_terminal(muster, code, "--keep=5m") as terminal:
        for awaited in ("runs", "no"):
            terminal.shows(rf"\] {awaited}$")
            terminal.type("\x03")
        assert "keeping 1 " in terminal.exits(130).text
    muster("delete", "demo").exits(0)


@pytest.mark.disruptive
def test_the_tutorial_works_as_written(kube):
    """Only the project's defaults are added to, since this cluster's images have PyTorch in another place."""
    shutil.copytree(ROOT / "examples/spirals", kube.folder / "checkout/examples/spirals")
    settings = kube.folder / "checkout/examples/spirals/pyproject.toml"
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    assert re.search(r"```toml\n(.*?)```", tutorial, re.S)[1] in settings.read_text()
    cluster_tool("alias", re.search('image = "(.*)"', tutorial)[1])
    with settings.open("a") as file:
        file.write(f'namespace = "{kube.namespace.name}"\nenv.PATH = "{ENGINES}/bin:/usr/bin:/bin"\n')
    kube.env["PATH"] = f"{BUILD}:{kube.env['PATH']}"
    commands = "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.S))
    with Terminal(kube, ["bash", "-ec", commands], cwd=kube.folder / "checkout") as terminal:
        for name, typed, answer in re.findall(r"^\[(.*)\] \(Pdb\) (.*)\n(\(.*)?", tutorial, re.M):
            assert terminal.prompts() == name
            terminal.type(typed + "\n")
            terminal.shows(re.escape(answer))
        text = terminal.exits(0).text
    here, narrow, wide, debugged, slow, fast, long = map(float, re.findall(r"accuracy (\S+)", text))
    assert here == narrow < 0.8 and slow < 0.8 and wide == debugged == fast > 0.95 and long > 0.95
    results = kube.folder / "spirals/results"
    assert len(list(results.glob("**/master-0/model.pt"))) == 7 and (results / "lr=0.01/master-0/model.pt").exists()
    assert re.search(r"^spirals +Idle +2/2", text, re.M) and "python3 train.py --lr 0.0001" in text
    kube("delete", "spirals").exits(0)
    kube.spawn([BUILD / "muster", "delete", "--local", "spirals"]).exits(0)
