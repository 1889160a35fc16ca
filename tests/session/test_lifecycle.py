"""How sessions start and end. The fixtures check that each one leaves nothing behind."""

import json
import signal

import pytest
import yaml

from support.cluster import IMAGE, ROOT
from support.muster import WEB_SERVER, python, role, sh

NEVER_READY = role(sh("echo waiting; exec sleep 300"), ready={"log": "never printed"})


def test_the_hello_example(muster):
    session = yaml.safe_load((ROOT / "examples/hello.yaml").read_text())
    roles = {name: {**spec, "image": IMAGE} for name, spec in session["roles"].items()}
    run = muster.up(roles=roles, tasks=session["tasks"], until=session["until"]).exits(0)
    for index in range(3):
        assert run.lines(f"fetch-{index}") == [f"worker {index} got 200 from the store"]


def test_programs_know_who_they_are_and_get_their_text_as_typed(muster):
    text = "$HOME $(MUSTER_ROLE) $$ `id` 'a\" \\n * é"
    show = sh('echo $MUSTER_SESSION $MUSTER_ROLE $MUSTER_INDEX $MUSTER_REPLICAS; printf "%s\\n" "$1" "$TEXT"', text)
    run = muster.up(
        "--name=other",
        roles={"own": role(show, env={"TEXT": text}), "idle": role(replicas=2)},
        tasks={
            "show": {"each": "idle", "after": ["own"], "command": show, "env": {"TEXT": text}},
            "end": {"after": ["show"], "command": ["true"]},
        },
        until="end",
    ).exits(0)
    assert run.lines("show-1") == ["other idle 1 2", text, text]
    assert run.lines("own-0") == ["other own 0 1", text, text]


@pytest.mark.parametrize("kind", ["tcp", "http", "exec", "log"])
@pytest.mark.parametrize("unit", ["role", "task"])
def test_a_probe_holds_back_what_comes_after(muster, unit, kind):
    serve = sh('cd "$1"; sleep 1.5; touch up; exec python3 -m http.server "$2"', "{{workspace}}", "{{port.http}}")
    probe = {
        "tcp": "http",
        "http": {"port": "http", "path": "/up"},
        "exec": ["test", "-e", "{{workspace}}/up"],
        "log": "Serving HTTP",
    }
    server = {"command": serve, "ports": {"http": 8000}, "ready": {kind: probe[kind]}}
    check = {"each": "web", "command": ["test", "-e", "{{workspace}}/up"]}
    if unit == "role":
        roles, tasks = {"web": role(**server)}, {"check": check}
    else:
        roles, tasks = {"web": role()}, {"serve": {"each": "web", **server}, "check": {**check, "after": ["serve"]}}
    muster.up(roles=roles, tasks=tasks, until="check").exits(0)


def test_an_address_works_without_after(muster):
    wait = python(
        "import socket, sys, time\n"
        "host, port = sys.argv[1].split(':')\n"
        "while socket.socket().connect_ex((host, int(port))): time.sleep(0.1)\n"
        "print('reached')",
        "{{web.address.http}}",
    )
    run = muster.up(roles={"client": role(wait), "web": WEB_SERVER}, until="client").exits(0)
    assert run.lines("client-0") == ["reached"]


def test_local_ports_differ_and_lie_below_those_that_linux_gives_to_connections(local):
    run = local.up(roles={"w": role(["echo", "{{port.rpc}}"], replicas=8, ports={"rpc": 7000})}, until="w").exits(0)
    ports = {int(run.lines(f"w-{index}")[0]) for index in range(8)}
    assert len(ports) == 8
    assert max(ports) < 32768


def test_variables_that_a_shell_would_drop_reach_the_program(muster):
    run = muster.up(roles={"w": role(["printenv", "a.b"], env={"a.b": "c"}, stop={"signal": "INT"})}, until="w")
    assert run.exits(0).lines("w-0") == ["c"]


def test_json_output_has_lines_endpoints_and_the_end(muster):
    run = muster.up(
        "-o", "json", roles={"web": WEB_SERVER}, tasks={"t": {"after": ["web"], "command": sh("echo hi >&2; exit 4")}}
    ).exits(4)
    (line,) = (event for event in run.events("log") if event["source"] == "t")
    assert (line["line"], line["stream"]) == ("hi", "stderr")
    assert [list(event["endpoints"]) for event in run.events("ready")] == [["web.http"]]
    end = json.loads(run.out.splitlines()[-1])
    assert (end["type"], end["status"], end["source"], end["last_lines"]) == ("end", 4, "t", ["hi"])


def test_a_crashing_replica_ends_the_session_with_its_status_and_last_lines(muster):
    crash = sh('[ "$MUSTER_INDEX" = 0 ] && exec sleep 300; echo the last words; exit 3')
    muster.up(roles={"w": role(crash, replicas=2)}).exits(3, "w-1 exited with status 3", "| the last words")


def test_a_signal_gives_128_plus_its_number(muster):
    run = muster.up(roles={"w": role()}, tasks={"t": {"each": "w", "command": sh("kill -SEGV $$")}}).exits(139, "t-0")
    assert run.out == ""


@pytest.mark.parametrize("where", ["role", "each", "coordinator"])
def test_a_missing_program_gives_127(muster, where):
    command = ["no-such-program"]
    task = {"command": command, **({"each": "w"} if where == "each" else {})}
    run = muster.up(
        roles={"w": role(command if where == "role" else None)}, tasks=None if where == "role" else {"t": task}
    )
    run.exits(
        127,
        {"role": "w-0", "each": "t-0", "coordinator": "t"}[where] + " could not start",
        '"no-such-program" was not found',
    )


def test_until_a_replica_leaves_the_others_running_till_then(muster):
    work = sh('[ "$MUSTER_INDEX" = 1 ] || exec sleep 300')
    muster.up(roles={"w": role(work, replicas=2)}, until="w-1").exits(0, "w-1 exited with status 0")


def test_a_start_up_timeout_names_what_it_waited_for(muster):
    run = muster.up(
        "--timeout", "12s" if muster.namespace else "1s", roles={"slow": NEVER_READY, "next": role(after=["slow"])}
    )
    run.exits(125, "slow-0 was not ready within the timeout")


def test_sigint_stops_a_running_session(muster):
    polite = sh("trap 'echo goodbye; exit' TERM; echo up; while :; do sleep 300 & wait; done")
    run = muster.up(roles={"w": role(polite), "idle": role()}, tasks={"t": {"each": "idle", "command": polite}})
    run.prints("up$", 2)
    run.stop()
    assert run.lines("w-0") == run.lines("t-0") == ["up", "goodbye"]


@pytest.mark.parametrize("moment", ["w-0 is", "w-3 is running"])
def test_sigterm_in_the_middle_of_start_up(muster, moment):
    run = muster.up(roles={"w": {**NEVER_READY, "replicas": 4}})
    run.says(moment)
    run.process.terminate()
    run.exits(143)


def test_a_second_signal_skips_the_grace_period(muster):
    deaf = sh("trap '' TERM; echo up; sleep 3000")
    hour = {"grace": "1h"}
    run = muster.up(
        roles={"w": role(deaf, stop=hour), "idle": role()}, tasks={"t": {"each": "idle", "command": deaf, "stop": hour}}
    )
    run.prints("up$", 2)
    run.process.send_signal(signal.SIGINT)
    run.says("stopped by SIGINT")
    run.stop()


def test_a_role_can_choose_its_stop_signal(muster):
    listen = sh("trap 'echo got USR1; exit' USR1; echo up; while :; do sleep 300 & wait; done")
    run = muster.up(roles={"w": role(listen, stop={"signal": "USR1"})})
    run.prints("up$")
    assert run.stop().lines("w-0") == ["up", "got USR1"]


def test_a_name_in_use_is_refused_and_the_first_session_left_alone(muster):
    first = muster.up(roles={"w": role()}).ready()
    before = muster.status()["members"]
    muster.up(roles={"other": role()}).exits(125, 'the name "demo" is in use')
    assert muster.status()["members"] == before
    muster("exec", "demo", "--", "true").exits(0)
    first.stop()


def test_restarts_run_out(muster):
    restart = {"policy": "on-failure", "limit": 2, "backoff": "10ms"}
    run = muster.up(roles={"w": role(sh("echo try; exit 5"), restart=restart)}).exits(5, "after 2 restarts")
    assert run.lines("w-0") == ["try"] * 3


def test_a_restarted_task_can_succeed(muster):
    flaky = sh('[ -e "$1/tried" ] && echo second && exit; touch "$1/tried"; exit 1', "{{workspace}}")
    run = muster.up(
        roles={"w": role()}, tasks={"t": {"each": "w", "command": flaky, "restart": "on-failure"}}, until="t"
    )
    assert run.exits(0).lines("t-0") == ["second"]


def test_a_group_restarts_as_one(muster):
    wait = sh('echo $$ >"$1/pid"; echo up; exec sleep 300', "{{workspace}}")
    run = muster.up(roles={"w": role(wait, replicas=2, restart={"policy": "on-failure", "group": True})})
    run.prints("up$", 2)
    muster("exec", "demo/w-1", "--", *sh('kill $(cat "$MUSTER_WORKSPACE/pid")')).wait()
    run.prints("up$", 4)
    assert run.stop().lines("w-0") == ["up", "up"]


def test_min_ready_lets_the_session_go_on(muster):
    partly = role(
        sh('[ "$MUSTER_INDEX" = 2 ] || echo up; exec sleep 300'), replicas=3, min_ready=2, ready={"log": "up"}
    )
    muster.up(roles={"w": partly}, tasks={"t": {"after": ["w"], "command": ["true"]}}, until="t").exits(0)


def test_replicas_beyond_min_ready_do_not_time_the_session_out(local):
    partly = role(
        sh('[ "$MUSTER_INDEX" = 1 ] || echo up; exec sleep 300'), replicas=2, min_ready=1, ready={"log": "up"}
    )
    local.up("--timeout=3s", roles={"w": partly}, tasks={"t": {"command": ["sleep", "4"]}}, until="t").exits(0)


def test_a_sidecar_that_has_finished_does_not_hold_up_its_replica(muster):
    muster.up(roles={"web": {**WEB_SERVER, "sidecars": {"short": {"command": ["true"]}}}}).ready().stop()


def test_a_replica_that_dies_under_a_task_is_the_cause(muster):
    main = role(sh('mkfifo "$1/go"; echo up; read -r _ <"$1/go"; exit 9', "{{workspace}}"), ready={"log": "up"})
    task = {"each": "w", "command": sh('echo >"$1/go"; exec sleep 300', "{{workspace}}")}
    muster.up(roles={"w": main}, tasks={"t": task}).exits(9, "w-0 exited with status 9")


def test_init_steps_and_sidecars_share_volumes(muster):
    shared = "{{volume.data}}"
    main = role(
        sh('cat "$1/from-init" "$1/pipe"', shared),
        volumes={"data": {"path": "/data", "memory": True, "size": "16Mi"}},
        init={"prepare": {"command": sh('echo one >"$1/from-init"; mkfifo "$1/pipe"; echo prepared', shared)}},
        sidecars={"helper": {"command": sh('echo helping; echo two >"$1/pipe"; exec sleep 300', shared)}},
    )
    run = muster.up(roles={"w": main}, until="w").exits(0)
    assert [run.lines(source) for source in ("w-0/prepare", "w-0/helper", "w-0")] == [
        ["prepared"],
        ["helping"],
        ["one", "two"],
    ]


def test_a_failing_init_step_is_named(muster):
    muster.up(roles={"w": role(init={"prepare": {"command": sh("echo no; exit 6")}})}).exits(
        6, "w-0/prepare exited", "| no"
    )


def test_keep_on_failure_holds_the_session_for_a_look(muster):
    run = muster.up(
        "--keep-on-failure=1h",
        roles={"w": role()},
        tasks={"t": {"each": "w", "command": sh('echo clue >"$1/f"; exit 3', "{{workspace}}")}},
    )
    run.says("keeping the failed session")
    assert muster.status()["phase"] == "Held"
    assert muster("exec", "demo", "--", *sh('cat "$MUSTER_WORKSPACE/f"')).exits(0).out == "clue\n"
    run.process.send_signal(signal.SIGINT)
    run.exits(3)


def test_a_bad_session_file_creates_nothing(muster):
    (muster.folder / "bad.yaml").write_text("name: demo\nroles:\n  w:\n    image: x\n    comand: [true]\n")
    muster("up", "bad.yaml").exits(2, "bad.yaml:5: roles.w.comand", 'did you mean "command"?')
    muster("up", "absent.yaml").exits(2, "absent.yaml")
    assert not muster.state.exists()
