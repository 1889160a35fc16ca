import hashlib
import os

import pytest

from support.gateway import frame, websocket_frames
from support.muster import role, sh


def checksum(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@pytest.mark.disruptive
@pytest.mark.long
def test_200_mb_reach_four_replicas_and_come_back(kube):
    source = kube.folder / "big"
    source.write_bytes(os.urandom(200_000_000))
    worker = role(["sha256sum", "big"], replicas=4, files=["big"], collect=["big"])
    run = kube.up(roles={"w": worker}, until="w")
    assert run.wait(patience=600) == 0, run  # Under the sanitizers, 1.6 GB take minutes.
    expected = checksum(source)
    source.unlink()
    for index in range(4):
        assert run.lines(f"w-{index}") == [f"{expected}  big"]
        returned = kube.folder / f"results/w-{index}/big"
        assert checksum(returned) == expected
        returned.unlink()


def test_a_replaced_replica_gets_its_files_again(muster):
    (muster.folder / "code/deep").mkdir(parents=True)
    (muster.folder / "code/deep/it's a file").write_text("content\n")
    restart = {"policy": "on-failure", "limit": 1, "backoff": "10ms"}
    worker = role(sh("cat app/deep/*; rm -r app; exit 1"), files=[{"from": "code", "to": "app"}], restart=restart)
    assert muster.up(roles={"w": worker}).exits(1).lines("w-0") == ["content", "content"]


def test_a_delivered_folder_can_be_the_workdir_and_a_result_can_be_absent(muster):
    (muster.folder / "src").mkdir()
    (muster.folder / "src/run").write_text('[ "$MUSTER_INDEX" = 1 ] || { mkdir out; echo model >out/m; }')
    worker = role(["sh", "run"], replicas=2, files=["src"], workdir="{{workspace}}/src", collect=["src/out/m"])
    muster.up(roles={"w": worker}, until="w").exits(0, "does not exist")
    assert (muster.folder / "results/w-0/m").read_text() == "model\n"


def test_results_of_a_failed_replica_are_collected(muster):
    worker = role(
        sh("mkdir out; echo partial >out/r; ln -s /etc/passwd out/link; exit 2"),
        collect=[{"from": "out", "to": "kept"}],
    )
    muster.up(roles={"w": worker}).exits(2, "left out ./out/link")
    assert [path.read_text() for path in (muster.folder / "kept/w-0/out").iterdir()] == ["partial\n"]


@pytest.mark.own_cluster
def test_tasks_and_files_need_only_busybox(kube):
    (kube.folder / "in").mkdir()
    (kube.folder / "in/f").write_text("text\n")
    worker = role(image="busybox:local", files=["in"], collect=["out"])
    kube.up(roles={"w": worker}, tasks={"t": {"each": "w", "command": ["cp", "-r", "in", "out"]}}, until="t").exits(0)
    assert (kube.folder / "results/w-0/out/f").read_text() == "text\n"


def test_cp_both_ways(muster):
    run = muster.up(roles={"w": role(replicas=2, workdir="{{workspace}}")}).ready()
    script = muster.folder / "-odd $name"
    script.write_text("#!/bin/sh\necho ran\n")
    script.chmod(0o755)
    muster("cp", script, "demo/w:bin/").exits(0)
    assert muster("exec", "demo/w-1", "--", f"bin/{script.name}").exits(0).out == "ran\n"
    muster("cp", "demo/w-0:bin", "back").exits(0)
    assert (muster.folder / "back" / script.name).read_text() == script.read_text()
    muster("cp", "demo:absent", "nothing").exits(1, "does not exist")
    assert not (muster.folder / "nothing").exists()
    run.stop()


def test_a_cut_upload_leaves_the_old_file(kube, gateway):
    async def cut_after_a_megabyte(reader, writer):
        passed = 0
        while passed < 1_000_000 and (piece := await reader.read(65536)):
            passed += len(piece)
            writer.write(piece)
            await writer.drain()

    run = kube.up(roles={"w": role(workdir="{{workspace}}")}).ready()
    kube("exec", "demo", "--", *sh("echo old >target")).exits(0)
    (kube.folder / "new").write_bytes(os.urandom(5_000_000))
    gateway.intercept = lambda request: request.is_exec and setattr(request, "upload", cut_after_a_megabyte)
    kube("cp", "new", "demo:target").exits(1, "outcome unknown")
    gateway.intercept = lambda request: None
    after_the_copy_has_ended = sh("while [ -e .muster-* ]; do sleep 0.1; done; ls -A; cat target")
    assert kube("exec", "demo", "--", *after_the_copy_has_ended).exits(0).out == "target\nold\n"
    run.stop()


def test_report_11_a_short_download_that_claims_success_leaves_no_file(kube, gateway):
    async def drop_one_frame(reader, writer):
        large_frames = 0
        async for first, payload in websocket_frames(reader, writer):
            large_frames += len(payload) > 1024
            writer.write(frame(first, payload[:-1024] if large_frames == 5 and len(payload) > 1024 else payload))

    run = kube.up(roles={"w": role()}).ready()
    kube("exec", "demo", "--", *sh("head -c 1000000 /dev/urandom >/tmp/data")).exits(0)
    gateway.intercept = lambda request: request.is_exec and setattr(request, "download", drop_one_frame)
    kube("cp", "demo:/tmp/data", "data").exits(1, "checksum differs")
    assert not (kube.folder / "data").exists()
    run.stop()
