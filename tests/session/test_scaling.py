from support.muster import role, sh

WORKER = role(sh("echo run {{restarts}}; exec sleep 300"), ready={"log": "run"}, replicas=2)


def test_a_role_grows_shrinks_and_grows_again(muster):
    run = muster.up(roles={"w": WORKER}).ready()
    for replicas in (3, 1, 2):
        muster("scale", "demo/w", str(replicas)).exits(0)
        status = muster.status()
        assert (status["phase"], status["ready"], len(status["members"])) == ("Running", replicas, replicas)
        assert not muster.namespace or len(muster.namespace.get("pods")["items"]) == replicas
    assert [len(run.lines(f"w-{index}")) for index in range(3)] == [1, 2, 1]
    run.stop()


def test_a_role_follows_the_hosts_that_it_names(muster):
    lookup = "getent hosts demo-w-0 demo-w-1 | wc -l" if muster.namespace else "echo {{w.ready.count}}"
    run = muster.up(roles={"w": WORKER, "client": role(sh(f"{lookup}; exec sleep 300"), hosts=["w"])}).ready()
    run.prints(r"^\[client-0\] 2$")
    muster("scale", "demo/w", "1").exits(0)
    run.prints(r"^\[client-0\] 1$")
    run.stop()


def test_what_cannot_be_scaled_is_refused(local):
    run = local.up(roles={"w": role(), "v": WORKER}, tasks={"t": {"each": "w", "command": ["true"]}}).ready()
    local("scale", "demo/w", "2").exits(2, "the task t runs in it")
    local("scale", "demo/v", "0").exits(2, "0 is not between 1")
    local("scale", "demo/x", "2").exits(2, 'unknown role or task "x"')
    run.stop()


def test_a_new_replica_that_never_gets_ready_does_not_end_the_session(local):
    only_first = role(sh("[ $MUSTER_INDEX = 1 ] || echo run; exec sleep 300"), ready={"log": "run"})
    run = local.up("--timeout=4s", roles={"w": only_first}).ready()
    local("scale", "demo/w", "2").exits(1, "w-1 was not ready")
    local("scale", "demo/w", "1").exits(0)
    run.stop()
