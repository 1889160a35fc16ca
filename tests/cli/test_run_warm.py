"""Warm pods, --watch and sweeps."""

import json
import os
import re
import shutil
import urllib.request

import pytest

from support.jobs import listed
from support.muster import WEB_SERVER, processes_with
from support.project import Project

KEEP = "--keep=5m"
# It prints all that a tree holds, in a form that is the same wherever it runs.
SURVEY = """import os
for folder, folders, files in sorted(os.walk(".")):
    for name in sorted(folders + files):
        path = os.path.join(folder, name)
        if "__pycache__" in path or "written" in path or os.path.isdir(path) and not os.path.islink(path): continue
        print(ascii(path), os.lstat(path).st_mode, os.readlink(path) if os.path.islink(path) else open(path).read())
"""


def assert_mirrored(project, *flags, **options):
    expected = project.muster.spawn(["python3", "-c", SURVEY], cwd=project.folder).exits(0).out.splitlines()
    run = project.run(KEEP, "--workers=2", *flags, "--", "python3", "-c", SURVEY, **options).exits(0)
    assert run.lines("master-0") == run.lines("worker-0") == expected
    return run


def test_the_peak_of_memory_is_each_runs_own(muster):
    project = Project(muster, {"hold.py": "import sys; held = b'x' * (int(sys.argv[1]) << 20)"})
    runs = [project.sh(f"python3 hold.py {size}", KEEP).exits(0) for size in (200, 1)]
    large, small = (int(re.search(r"peak memory: master-0 (\d+)Mi", run.err)[1]) for run in runs)
    assert small < 100 < large
    project.end()


def test_every_sort_of_change_reaches_warm_replicas(muster):
    names = [
        "renamed",
        "deleted",
        "gone/deep/file",
        "becomes-folder",
        "becomes-file/inner",
        "becomes-link/inner",
        "tool",
        "stays/inner",
    ]
    project = Project(muster, {name: name for name in names} | {"word.py": "WORD = 'one'"})
    root = project.folder
    (root / "link").symlink_to("renamed")
    (root / "link-becomes-folder").symlink_to("stays")
    assert_mirrored(project)
    pods = project.pods()
    write = "python3 -c 'import word; print(word.WORD)'; for f in . gone becomes-file; do echo mine >>$f/written; done"
    assert project.sh(write, KEEP, "--workers=2").exits(0).lines("worker-0") == ["one"]

    (root / "renamed").rename(root / "a name\nwith * [odd] \u00e9 \\ parts")
    for name in ("deleted", "becomes-folder", "link", "link-becomes-folder"):
        (root / name).unlink()
    for name in ("gone", "becomes-file", "becomes-link"):
        shutil.rmtree(root / name)
    (root / "link").symlink_to("tool")
    (root / "becomes-link").symlink_to("stays")
    (root / "tool").chmod(0o755)
    before = (root / "word.py").stat()
    project.write(
        {
            "becomes-folder/a": "",
            "becomes-file": "",
            "link-becomes-folder/b": "",
            "word.py": "WORD = 'two'",
            os.fsdecode(b"\xff"): "",
        }
    )
    os.utime(root / "word.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_mirrored(project)
    run = project.sh("python3 -c 'import word; print(word.WORD)'; cat written; find gone", KEEP, "--workers=2").exits(0)
    assert run.lines("worker-0") == ["two", "mine", "gone", "gone/written"]

    # Another machine knows neither the pods' key nor what they hold.
    (root / "tool").unlink()
    project.write({"word.py": "WORD = 'six'"})
    shutil.rmtree(muster.state / "projects")
    assert_mirrored(project, env=muster.elsewhere() if muster.namespace else {})
    assert project.pods() == pods
    assert "demo is gone" not in muster("delete", "demo").exits(0, "the idle replicas of demo are gone").err


def test_nothing_of_one_run_is_left_for_the_next_and_the_last_removes_the_replicas(muster):
    project = Project(muster)
    first = project.sh("setsid sleep 300 & echo $WORD; touch ../mark; exit 3", KEEP, "-e", f"WORD={muster.folder}")
    assert first.exits(3, "for 5m, for the next run of demo").lines("master-0") == [str(muster.folder)]
    assert not processes_with(f"WORD={muster.folder}")
    idle = listed(muster)["demo"]
    assert idle["phase"] == "Idle" and re.fullmatch(
        r"keeps 1 (pod|workspace) for the next run: [45]m\d*s? left", idle["reason"]
    )
    assert muster("logs", "demo", "-f").exits(3).lines("master-0") == [str(muster.folder)]

    running = project.sh("echo runs; exec sleep 300", KEEP)
    running.prints("runs")
    running.stop()
    assert project.sh("ls ../mark; echo ${WORD-none}").exits(0).lines("master-0") == ["../mark", "none"]


def test_pods_that_do_not_fit_or_have_gone_are_replaced(kube):
    project = Project(kube)

    def replaced(*flags, phrase=""):
        before = project.pods()
        project.sh("echo $MUSTER_REPLICAS $WORLD_SIZE", KEEP, *flags).exits(0, phrase)
        after = project.pods()
        return sorted(name.removeprefix("demo-") for name in {*before, *after} if before.get(name) != after.get(name))

    assert replaced("--workers=2") == ["master-0", "worker-0"]
    assert replaced("--workers=3", phrase="needs 3 pods, and 2 were idle, so muster makes 1 and removes 0") == [
        "worker-1"
    ]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "demo-master-0"}}
    path = f"/api/v1/namespaces/{kube.namespace.name}/pods/demo-master-0/eviction"
    kube.namespace.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))
    assert replaced("--workers=3") == ["master-0"]
    assert replaced("--cpu=100m", phrase="master-0 gets a new pod, since its resources have changed") == [
        "master-0",
        "worker-0",
        "worker-1",
    ]
    assert replaced("--cpu=100m", "--image=busybox:local", phrase="its image has changed") == ["master-0"]
    kube("attach", "demo").exits(125, "wait for the next `muster run`")
    kube.up(roles={"w": {"image": "busybox:local", "command": ["true"]}}, until="w").exits(
        0, "the idle pods of demo are removed, since this job does not use warm pods"
    )


def test_a_run_that_is_stopped_at_any_request_leaves_the_warm_pods(kube):
    project = Project(kube)
    project.sh("touch ../mark", KEEP, "--workers=2").exits(0)
    pods = project.pods()
    for requests in range(1, 14, 2):
        run = project.sh("exec sleep 300", KEEP, "--workers=2", "-v")
        run.says(r"(GET|PATCH) /", requests)
        run.stop()
        assert listed(kube)["demo"]["phase"] == "Idle" and project.pods() == pods, run
    project.sh("test -e ../mark", "--workers=2").exits(0)


def test_idle_replicas_go_by_themselves(muster):
    project = Project(muster)
    project.sh("touch ../mark", "--keep=1ms").exits(0, "keeping 1 ")
    if muster.namespace:
        muster.namespace.await_removal("job/demo", "pod/demo-master-0", "service/demo", "service/demo-master-0")
    project.sh("test ! -e ../mark").exits(0)


def test_two_runs_that_start_at_once_never_share_replicas(muster):
    project = Project(muster)
    project.sh("touch ../warm", KEEP).exits(0)
    runs = [project.sh("echo $MUSTER_SESSION $(ls ..); exec sleep 300") for _ in range(2)]
    assert sorted(run.prints(r"\] (.*)\n") for run in runs) == ["demo code warm", "demo-2 code"]
    for run in runs:
        run.stop()


def test_each_save_runs_it_again_in_the_same_replicas(muster):
    project = Project(muster, {".gitignore": "*.log\n", "main.sh": "echo first; echo . >>../runs; touch out; exit 1"})
    run = project.run("--watch", "--workers=2", "--collect=out", "--", "sh", "main.sh")
    run.says("waiting for a file to be saved")
    pods = project.pods()
    project.write({"ignored.log": "", ".main.sh.swp": ""})
    (project.folder / ".main.sh.swp").unlink()
    project.overwrite("main.sh", "echo second; echo . >>../runs; exec sleep 317")
    run.prints("second", 2)
    (project.folder / "new").mkdir()
    project.write({"new/draft.log": "echo third $(cat ../runs | wc -l) $(pgrep -f -P 1 'sleep 31[7]')"})
    (project.folder / "new/draft.log").rename(project.folder / "main.sh")
    assert run.prints(r"master-0\] third(.*)") == " 2"
    run.says("waiting for a file to be saved", 2)
    assert project.pods() == pods and run.err.count("a file has been saved") == 1
    if muster.namespace:
        muster("delete", "demo").exits(0)
        run.exits(143)
    else:
        muster("delete", "demo").exits(1, "end that with Ctrl-C")
        run.stop()


def test_a_sweep_runs_every_combination_apart_and_goes_on_after_a_failure(muster):
    project = Project(muster, {"tracked": "as delivered"})
    script = "echo $(ls) $(cat tracked) $MUSTER_SESSION; echo spoilt >tracked\n"
    script += 'test "$1$B" != 1b/c || exit 7; echo $1 $B >out'
    flags = ["--each=a=1,2,3", "--each=b=x,b/c", "--parallel=2", "--collect=out", "-e", "B={{b}}", "--setup=touch made"]
    run = project.run(*flags, "--", "sh", "-c", script, "sh", "{{a}}").exits(7)
    seen = re.findall(r"^\[a=\d,b=\S+ master-0\] made tracked as delivered (.*)", run.out, re.M)
    assert len(seen) == 6 and set(seen) <= {"demo", "demo-2"}
    results = {file.parts[-3]: file.read_text() for file in project.folder.glob("results/*/master-0/out")}
    assert results == {
        "a=1,b=x": "1 x\n",
        "a=2,b=x": "2 x\n",
        "a=3,b=x": "3 x\n",
        "a=2,b=b_c": "2 b/c\n",
        "a=3,b=b_c": "3 b/c\n",
    }
    table = [row.split()[:4] for row in run.out.splitlines()[-7:]]
    assert table[:3] == [["a", "b", "STATUS", "EXIT"], ["1", "x", "Succeeded", "0"], ["1", "b/c", "Failed", "7"]]


def test_a_stopped_sweep_says_what_has_not_run_and_a_wrong_one_runs_nothing(local):
    project = Project(local)
    run = project.sh("echo {{n}}; exec sleep 300", "--each=n=1,2", "-o", "json")
    run.prints('"line":"1"')
    assert [each["phase"] for each in run.stop().events("sweep")[0]["runs"]] == ["Stopped", "Not run"]
    assert "] 1,2." in project.sh("echo {{n}}.", "--each=n= 1\\,2 ").exits(0).out
    project.sh("true", "--each=n=1").exits(2, "no argument has {{n}}")
    project.sh("echo {{n}}", "--each=n=1,").exits(2, "no empty value")
    project.sh("echo {{m}} {{n}}", "--each=n=1").exits(2, "no --each gives values for m")
    project.sh("echo {{n}}", "--each=n").exits(2, "--each takes NAME=a,b,c")
    many = ",".join(map(str, range(200)))
    project.sh("echo {{m}} {{n}}", f"--each=n={many}", f"--each=m={many}").exits(2, "at most 10000 runs")


@pytest.mark.parametrize("framework", ["mpi", "tensorflow"])
def test_other_frameworks_run_again_in_warm_pods(kube, framework):
    project = Project(kube)
    flags = [KEEP, f"--framework={framework}", "--workers=2"]
    pods = []
    for word in ("one", "two"):
        project.write({"word": word})
        assert project.sh("echo $(cat word)", *flags).exits(0).out.count(f"] {word}\n") == 2
        pods.append(project.pods())
    assert pods[0] == pods[1]
    project.end()


def test_a_sessions_ports_are_forwarded_while_it_runs(muster):
    def fetch(run, name):
        address = run.says(rf"on this machine, {name} is at (http://\S+)")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as reply:
            assert b"Directory listing" in reply.read()
        run.stop()

    fetch(muster.up("--forward", roles={"web": WEB_SERVER}), "web.http")
    if muster.namespace:
        run = Project(muster).run("--port=8123", "--", "python3", "-m", "http.server", "8123")
        run.prints("Serving HTTP")
        fetch(run, "master.8123")
