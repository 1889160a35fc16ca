"""What tools/package and docker/ make, used away from the checkout."""

import contextlib
import json
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.cluster import ROOT, cluster_tool
from support.detached import finish_mpi_without_the_client
from support.muster import BUILD, role

pytestmark = [pytest.mark.long, pytest.mark.disruptive]
PACKAGES = ROOT / "build/package"
SESSION = json.dumps({"name": "demo", "roles": {"w": role(["echo", "hello"])}, "until": "w"})
PYTHON_SESSION = f"import muster\nwith muster.up({SESSION}, local=True) as session: session.wait()"
PROJECT = """cmake_minimum_required(VERSION 3.21)
project(user CXX)
{}
add_executable(user embed.cpp)
target_link_libraries(user PRIVATE muster::muster)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def outside(*command, **options):
    """On the machine's own network, where packages can be fetched."""
    return run("nsenter", "--net", "--mount", f"--target={os.environ['MUSTER_TEST_OUTSIDE']}", *command, **options)


def buildah(folder, *arguments, **options):
    storage = [f"--root={folder}/storage", f"--runroot={folder}/run", "--storage-driver=vfs"]
    return outside("env", "BUILDAH_ISOLATION=chroot", "buildah", *storage, *arguments, **options).strip()


@pytest.fixture(scope="module")
def packages():
    outside(ROOT / "tools/package")
    return PACKAGES


@pytest.fixture(scope="module")
def images(packages):
    """A folder with buildah's storage, which has `base`, a bare system of this machine's release, and `muster`."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]  # The .deb depends on this release's libraries.
    outside(ROOT / "tools/setup", "images")
    with tempfile.TemporaryDirectory() as folder:
        outside("debootstrap", "--variant=minbase", release, f"{folder}/root")
        shutil.rmtree(f"{folder}/root/var/cache/apt")
        container = buildah(folder, "from", "scratch")
        buildah(folder, "add", container, f"{folder}/root", "/")
        buildah(folder, "commit", "--rm", container, "base")
        buildah(
            folder, "build", "--build-arg=BASE=base", "-t", "muster:built", "-f", ROOT / "docker/Dockerfile", packages
        )
        yield folder


@contextlib.contextmanager
def container_of(images, image):
    name = buildah(images, "from", image)
    yield lambda *command, **options: buildah(images, "run", name, "--", *command, **options)
    buildah(images, "rm", name)


def test_the_deb_suggests_the_packages_that_it_was_built_with(packages):
    suggested = run("dpkg-deb", "--field", next(packages.glob("*.deb")), "Suggests").strip().split(", ")
    assert run("dpkg-query", "-W", "-f", "${db:Status-Status} ", *suggested).split() == ["installed"] * len(suggested)


def test_the_deb_runs_a_session_on_a_bare_debian(images):
    with container_of(images, "muster:built") as inside:
        assert inside("id", "-u") == "65532"
        assert inside("muster", "up", "--local", "-", input=SESSION) == "[w-0] hello"
        assert inside("muster", "--version") == "muster " + inside("dpkg-query", "-W", "-f", "${Version}", "muster")
        files = inside("dpkg", "-L", "muster")
    for path in ("man/man1/muster.1", "bash-completion/completions/muster", "zsh/vendor-completions/_muster"):
        assert f"/usr/share/{path}" in files


def test_the_image_runs_a_detached_mpi_session(images, kube):
    buildah(images, "push", "muster:built", f"docker-archive:{images}/muster.tar:docker.io/library/muster:built")
    cluster_tool("load", f"{images}/muster.tar")
    finish_mpi_without_the_client(kube, "--coordinator-image=muster:built")


def test_the_graphscope_image_needs_nothing_from_its_base_but_python(images, packages):
    recipe = (
        "FROM base\nRUN apt-get update && apt-get install -y --no-install-recommends python3-pip && useradd graphscope"
    )
    Path(images, "coordinator").write_text(recipe + "\nENV PIP_BREAK_SYSTEM_PACKAGES=1\n")
    buildah(images, "build", "-t", "coordinator", "-f", f"{images}/coordinator", packages)
    buildah(
        images,
        "build",
        "--build-arg=BASE=coordinator",
        "-t",
        "both",
        "-f",
        ROOT / "docker/graphscope.Dockerfile",
        packages,
    )
    with container_of(images, "both") as inside:
        assert "gs-engine-demo-1" in inside(
            "muster", "graphscope", "--instance_id=demo", "--num_workers=2", "--dry-run"
        )
        assert inside("python3", "-c", PYTHON_SESSION) == "[w-0] hello"


def build_and_run_the_example(local, finding, *flags):
    (local.folder / "CMakeLists.txt").write_text(PROJECT.format(finding))
    shutil.copy(ROOT / "examples/embed.cpp", local.folder)
    compiler = json.loads((BUILD / "compile_commands.json").read_text())[0]["command"].split()[0]
    run("cmake", "-S.", "-Bbuild", "-GNinja", f"-DCMAKE_CXX_COMPILER={compiler}", *flags, cwd=local.folder)
    run("cmake", "--build", local.folder / "build")
    assert "every replica has greeted" in local.spawn(["build/user"]).exits(0).out


def test_find_package(local, packages):
    run("cmake", "--install", ROOT / "build/release", "--prefix", local.folder / "prefix")
    build_and_run_the_example(local, "find_package(muster 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={local.folder}/prefix")


def test_fetch_content(local):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD")
    fetch = f"FetchContent_Declare(muster GIT_REPOSITORY file://{ROOT} GIT_TAG {commit})"
    build_and_run_the_example(local, f"include(FetchContent)\n{fetch}\nFetchContent_MakeAvailable(muster)")


def test_a_build_from_a_git_url(local, packages):
    run("git", "clone", f"file://{ROOT}", local.folder / "clone")
    run("cmake", "--preset", "release", cwd=local.folder / "clone")
    run("cmake", "--build", "--preset", "release", cwd=local.folder / "clone")
    run("cmake", "--install", "clone/build/release", "--prefix", "prefix", cwd=local.folder)
    shutil.rmtree(local.folder / "clone")
    assert (
        run(local.folder / "prefix/bin/muster", "up", "--local", "-", input=SESSION, env=local.env) == "[w-0] hello\n"
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_python_package(local, packages, source):
    run("/usr/bin/python3", "-m", "venv", local.folder / "venv")
    sources = {"wheel": next(packages.glob("*.whl")), "git": f"git+file://{ROOT}#subdirectory=tools/python"}
    outside(local.folder / "venv/bin/pip", "install", sources[source])
    env = {} if source == "wheel" else {"MUSTER_BINARY": str(ROOT / "build/release/muster")}
    python = local.spawn(["venv/bin/python", "-c", PYTHON_SESSION], env=env)
    assert python.exits(0).out == "[w-0] hello\n"


def test_pip_builds_the_command_from_a_git_url(local):
    run("/usr/bin/python3", "-m", "venv", local.folder / "venv")
    outside(local.folder / "venv/bin/pip", "install", f"git+file://{ROOT}")
    assert run(local.folder / "venv/bin/muster", "up", "--local", "-", input=SESSION, env=local.env) == "[w-0] hello\n"
    # The environment's folder is not on the PATH.
    assert local.spawn(["venv/bin/python", "-c", PYTHON_SESSION]).exits(0).out == "[w-0] hello\n"


def test_the_wheel_is_enough_on_a_debian_13_without_a_compiler(packages, tmp_path):
    outside(ROOT / "tools/setup", "images")
    root = tmp_path / "root"
    outside("debootstrap", "--variant=minbase", "--include=python3-venv", "trixie", root)
    wheel = shutil.copy(next(packages.glob("*.whl")), root)
    script = f"""mount -t proc proc /proc && ! command -v cc && python3 -m venv /venv &&
        /venv/bin/pip install -q --no-index --no-deps /{Path(wheel).name} &&
        /venv/bin/muster up --local - && /venv/bin/python -c "$0" """
    command = ["unshare", "--mount", "chroot", root, "sh", "-c", script, PYTHON_SESSION]
    assert run(*command, input=SESSION, env={"PATH": "/usr/bin:/usr/sbin", "HOME": "/root"}) == "[w-0] hello\n" * 2
    shutil.rmtree(root)


def test_the_archive_has_the_command_and_kubectl_finds_it(local, packages):
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=packages).splitlines()
    assert len(checked) == len([file for file in packages.iterdir() if file.is_file()]) - 1
    run("tar", "-xzf", next(packages.glob("*.tar.gz")), cwd=local.folder)
    for folder in (local.folder / "bin", packages):
        env = {**local.env, "PATH": f"{folder}:{local.env['PATH']}"}
        assert run("kubectl", "muster", "up", "--local", "-", input=SESSION, env=env) == "[w-0] hello\n"
