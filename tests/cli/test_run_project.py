"""What `muster run` delivers, and what it says about that."""

import json
import os
import re

import pytest

from support.project import Project, make_wheel

FILES = {
    ".gitignore": ".env\n.venv/\n*.log\n",
    ".env": "TOKEN=1\n",
    ".venv/big": "x" * 5000,
    "train.py": "import helpers\nprint(helpers.WORD)\n",
    "helpers/__init__.py": "WORD = 'found'\n",
    "helpers/run.log": "",
}
SEEN = [".gitignore", "helpers/__init__.py", "train.py"]


def test_a_command_runs_in_the_folder_as_git_sees_it(local):
    project = Project(local, FILES)
    assert project.files_seen() == SEEN
    project.write(
        {
            "kept.log": "",
            "deleted": "",
            "lib/.gitignore": "built\n",
            "lib/built": "",
            "lib/code": "",
            "-:odd *\u00e9": "",
        }
    )
    project.git("init")
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        project.git(*words, folder="lib")
    project.git("add", "--force", "kept.log", "deleted", "lib")
    (project.folder / "deleted").unlink()
    assert project.files_seen() == sorted([*SEEN, "kept.log", "lib/.gitignore", "lib/code", "-:odd *\u00e9"])


@pytest.mark.parametrize("encoding, end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_form_honours_the_ignore_file_however_it_was_saved(local, encoding, end):
    rules = end.join(["data/", "# a remark", "*.bin", "!small.bin", ".musterignore"]).encode(encoding)
    listing = "import os\nprint(sorted(os.listdir()))\n"
    project = Project(local, {".musterignore": rules, "main.py": listing, "data/a": "", "b.bin": "", "small.bin": ""})
    assert project.files_seen() == ["main.py", "small.bin"]
    assert project.run(".").exits(0).lines("master-0") == ["['main.py', 'small.bin']"]


def test_a_detached_project_leaves_out_the_same(detached):
    project = Project(detached, {**FILES, ".musterignore": "train.py\n"})
    project.sh("ls -A; cat helpers/*", "--detach").exits(0, "delivering 3 files")
    assert detached("logs", "demo", "-f").exits(0).lines("master-0") == [
        ".gitignore",
        ".musterignore",
        "helpers",
        "WORD = 'found'",
    ]


def test_the_released_forms_deliver_what_they_did_and_say_what_may_be_a_mistake(local):
    project = Project(
        local, {**FILES, "main.py": "import os\nprint(os.path.exists('.env'), os.path.exists('.git/HEAD'))"}
    )
    project.git("init", "--template=")
    run = project.run(".").exits(0, "delivering 9 files", "likely secrets: .env;")
    assert run.lines("master-0") == ["True True"]
    assert "what git ignores: .venv (" in run.err and ".git (" in run.err and "helpers/run.log (" in run.err
    project.run("train.py").exits(
        1, "helpers is on this machine, but was not delivered; `muster run [flags] -- python3 train.py`"
    )
    assert project.run("--", "python3", "train.py").exits(0).lines("master-0") == ["found"]
    project.run("--", "python3", "-c", "import absent").exits(1, "--pip or --requirements installs it")


def test_it_restarts_in_place_and_takes_a_free_name(local):
    project = Project(local)
    first = project.sh("test -e mark || { touch mark; exit 3; }; echo again; exec sleep 300", "--restarts=1")
    first.prints("again")
    assert project.sh("echo $MUSTER_SESSION").exits(0, "demo is in use, so this is demo-2").lines("master-0") == [
        "demo-2"
    ]
    first.stop()


def test_defaults_stand_in_the_projects_file_and_flags_outrank_them(local):
    project = Project(
        local, {"pyproject.toml": '[tool.muster]\nworkers = 2\npull_policy = "Never"\nenv = {A = 0.001, B = "b c"}\n'}
    )
    assert project.sh("echo $WORLD_SIZE $A $B").exits(0).lines("worker-0") == ["2 0.001 b c"]
    assert project.sh("echo $WORLD_SIZE $A $B", "--workers=1", "-e", "A=2").exits(0).lines("master-0") == ["1 2 b c"]
    for line, complaint in {
        "wrokers = 2": 'tool.muster.wrokers: `muster run` has no such flag; did you mean "workers"',
        'kubeconfig = "x"': "give this on the command line instead",
        "workers = ": "pyproject.toml:2: ",
        "[!other]": "pyproject.toml:2: Error while parsing key",
        "gr\u00f6\u00dfe = 1": "pyproject.toml:2: Error while parsing key",
        "[" + "a." * 500 + "a]": "nest too deeply",
        "[" + "a." * 300_000 + "a]": "more than 10000 dots",
        'workers = "many"': "pyproject.toml has added: --workers=many",
    }.items():
        project.write({"pyproject.toml": f"[tool.muster]\n{line}\n"})
        project.sh("true").exits(2, complaint)
    project.write({"pyproject.toml": "not TOML, and not about us"})
    project.sh("true").exits(0)


def test_packages_are_installed_without_root_or_a_network_and_only_when_they_change(muster):
    if muster.namespace:
        muster.namespace.kubectl(
            "label", "namespace", muster.namespace.name, "pod-security.kubernetes.io/enforce=restricted"
        )
    listing = "# tools\r\n-r more/other.txt\r\n--no-index\r\n"
    project = Project(
        muster,
        {
            ".gitignore": "*.whl\n",
            "needs.txt": listing.encode("utf-16"),
            "more/other.txt": "-f ../my wheels\nfirst \\\n >=1\n",
        },
    )
    make_wheel(project.folder / "my wheels", "first", "1.0", needs="PyYAML")
    second = make_wheel(muster.folder / "outside", "second", "1.0")
    flags = [
        "--keep=5m",
        "--python=/usr/bin/python3",
        "--requirements=needs.txt",
        f"--pip={second}",
        "--setup=first >>../setups",
    ]
    script = "first; /usr/bin/python3 -c 'import second, yaml; print(second.VERSION)'; cat ../setups"
    run = project.sh(script, *flags).exits(0)
    assert run.lines("master-0") == ["1.0", "1.0", "1.0"] and "Successfully installed first-1.0 second-1.0" in run.out
    run = project.sh(script, *flags).exits(0)
    assert run.out == "[master-0] 1.0\n" * 3
    make_wheel(project.folder / "my wheels", "first", "2.0")
    assert project.sh(script, *flags).exits(0).lines("master-0") == ["2.0", "1.0", "1.0", "2.0"]
    next((project.folder / "my wheels").glob("first-2.0*")).unlink()
    assert project.sh("first", *flags).exits(0).lines("master-0") == ["1.0"]
    project.end()


def test_a_package_that_is_a_folder_of_the_project_is_installed_again_after_an_edit(local):
    backend = "import shutil\ndef build_wheel(to, *_, **__): return shutil.copy(WHEEL, to).rpartition('/')[2]\nWHEEL = "
    project = Project(
        local, {"lib/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'}
    )
    for version in ("1.0", "2.0"):
        project.write({"lib/own.py": backend + repr(str(make_wheel(local.folder, "built", version)))})
        run = project.sh("built", "--keep=5m", "--python=/usr/bin/python3", "--pip=./lib")
        assert run.exits(0).lines("master-0") == [version]
    project.end()


def test_a_command_that_cannot_start_gets_advice(local):
    project = Project(local, {"train.py": "", "launch": "#!/bin/sh\r\n"})
    (project.folder / "launch").chmod(0o755)
    for word, advice in {
        "train.py": "`-- python3 train.py`",
        "launch": "as ./launch",
        "./launch": "Windows line ends",
        "sh launch": "separate words",
    }.items():
        project.run("--", word).exits(127, advice)


def test_a_failed_install_shows_the_installers_error_and_the_program_never_starts(local):
    project = Project(
        local,
        {"pyproject.toml": '[project]\ndependencies = ["absent>=7"]\n', "other.toml": "", "bad.txt": "\n./gone.whl\n"},
    )
    run = project.sh(
        "echo started",
        "--python=/usr/bin/python3",
        "--requirements=pyproject.toml",
        "-e",
        "PIP_NO_INDEX=1",
        "--restarts=2",
    )
    run.exits(
        125,
        "master-0 could not start, since its setup exited with status 1",
        "No matching distribution found for absent>=7",
    )
    assert not run.lines("master-0")
    project.sh("true", "--setup=echo why; exit 4", "--setup=echo later").exits(
        125, "its setup exited with status 4", "| why"
    )
    project.sh("true", "--requirements=other.toml").exits(2, "has no list `dependencies`")
    project.sh("true", "--requirements=bad.txt").exits(2, "bad.txt:2: ./gone.whl does not exist")
    project.sh("true", "--requirements=absent.txt").exits(2, "absent.txt")


def test_results_are_never_overwritten_and_earlier_runs_stay_listed(muster):
    project = Project(muster)
    flags = ["--keep=5m", "--collect=out", "--results=kept"]
    for number in range(5):
        run = project.sh(f"mkdir -p out; echo {number} >out/model; : --token=abc{number}", *flags).exits(0)
        assert ("results were in the way, and have moved to kept/demo-" in run.err) == (number > 0)
        assert "older than this run" not in run.err
    assert (project.folder / "kept/master-0/out/model").read_text() == "4\n"
    earlier = project.folder.glob("kept/demo-*/master-0/out/model")
    assert sorted(file.read_text() for file in earlier) == ["0\n", "1\n", "2\n", "3\n"]
    project.sh("exit 6", "--keep=5m", "--collect=out").exits(
        6, "code/out has been collected, but is older than this run"
    )
    project.end()
    assert muster("list").exits(0).out.endswith("master-0 exited with status 6\n")
    rows = muster("list", "--ended", "-o", "wide").exits(0).out
    assert (
        [f"echo {number} >" in rows for number in range(5)] == [True] * 5
        and rows.count("\n") == 7
        and "abc" not in rows
    )
    if muster.namespace:
        elsewhere = json.loads(muster("list", "--ended", "-o", "json", env=muster.elsewhere()).exits(0).out)
        assert [re.search(r"(echo|exit) (\d)", job["arguments"])[2] for job in elsewhere] == ["3", "4", "6"]


def test_each_local_replica_gets_gpus_of_its_own_among_those_that_muster_sees(local):
    project = Project(local)

    def devices(*flags, phrase="", **env):
        run = project.sh("echo $CUDA_VISIBLE_DEVICES", "--workers=2", *flags, env=env).exits(0, phrase)
        assert ("GPU" in run.err) == bool(phrase)
        return run.lines("master-0") + run.lines("worker-0")

    assert devices("--gpus=2", CUDA_VISIBLE_DEVICES="7,5,GPU-1f,2") == ["7,5", "GPU-1f,2"]
    assert devices("--gpus=1", CUDA_VISIBLE_DEVICES="3", phrase="only 1 GPU on this machine, which is too few") == [
        "3",
        "3",
    ]
    assert devices("--gpus=1", CUDA_VISIBLE_DEVICES="", phrase="no GPU") == ["", ""]
    assert devices(CUDA_VISIBLE_DEVICES="0,1") == ["0,1", "0,1"]
    (local.folder / "nvidia-smi").write_text("#!/bin/sh\necho 0; echo 1\n")
    (local.folder / "nvidia-smi").chmod(0o755)
    assert devices("--gpus=1", PATH=f"{local.folder}:{os.environ['PATH']}") == ["0", "1"]


def test_a_pod_with_gpus_gets_shared_memory(local):
    (local.folder / "train.py").touch()
    local.place = []
    for via in ("session", "operator"):
        dry = [
            local("run", "train.py", "--image=x", "--dry-run", f"--via={via}", *more).exits(0).out
            for more in ([], ["--gpus=1"])
        ]
        assert [manifest.count("mountPath: /dev/shm") for manifest in dry] == [0, 1 + (via == "operator")]
    assert (
        "mountPath: /dev/shm"
        in local.up("--dry-run", roles={"w": {"image": "x", "resources": {"gpu": 1}}}).exits(0).out
    )


def test_flags_that_do_not_go_together_are_refused(local):
    project = Project(local)
    for flags, complaint in {
        "--watch --detach": "cannot be combined with --detach",
        "--watch --each=a=1": "--watch and --each cannot be combined",
        "--via=operator": "a command after -- needs a session",
        "--forward": "--port 6006",
        "--port=http": "--port takes a port's number",
        "--main=x.py": "--main is for a folder",
    }.items():
        project.sh("true", *flags.split()).exits(2, complaint)
    project.run().exits(2, "name a script, or a command after --")
    assert not (local.state / "runs").exists()
