"""Local sessions whose coordinator runs in the background."""

from support.jobs import on_each_rank, submit
from support.muster import role, sh


def test_it_outlives_its_client_and_collects_its_results(local):
    worker = role(
        sh('echo up; until [ -e "$TEST_FOLDER/go" ]; do sleep 0.05; done; echo 1 >out; exit 4'), collect=["out"]
    )
    local.up("--detach", roles={"w": worker}).exits(0, "runs detached")
    local.up("--detach", roles={"w": worker}).exits(125, "already running")
    follower = local("logs", "demo", "-f")
    follower.prints(r"^\[w-0\] up$")
    (local.folder / "go").touch()
    follower.exits(4, "w-0 is ready", "status 4")
    local.await_no_processes()
    assert [file.read_text() for file in local.folder.rglob("out")] == ["1\n"]
    local.up("--detach", roles={"w": role()}).exits(0)
    local("delete", "demo").exits(0)
    local.await_no_processes()


def test_a_manifest_that_is_submitted_without_follow_is_detached(local):
    submit(local, on_each_rank(["echo", "hello"], workers=1)).exits(0, "runs detached")
    assert local("logs", "demo", "-f").exits(0).lines("master-0") == ["hello"]
    local.await_no_processes()
