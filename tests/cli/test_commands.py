import fcntl
import os
import pty
import struct
import termios
import urllib.request

import pytest

from support.muster import BINARY, WEB_SERVER, role, sh

COMMANDS = ["up", "list", "get", "logs", "delete", "exec", "cp", "forward", "doctor", "gc", "completion", "graphscope"]
COMMANDS += ["submit", "run", "top", "prune", "scale", "mars", "notebook", "environment", "serve"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(local, command):
    assert f"muster {command}" in local.spawn([BINARY, command, "--help"]).exits(0).out.split("Examples:")[1]


def test_mistakes_exit_2_with_the_nearest_word(local):
    local.spawn([BINARY, "lgos"]).exits(2, 'did you mean "logs"?')
    local("up", "s.yaml", "--timout=1s").exits(2, 'did you mean "--timeout"?')
    local("up", "s.yaml", "--timeout=soon").exits(2, "not a duration")


def test_bash_completes_commands_flags_and_sessions(local):
    run = local.up(roles={"w": role()}).ready()
    script = (
        'source <("$1" completion bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _muster; echo "${COMPREPLY[*]}"'
    )
    for typed, completed in [
        (["do"], "doctor"),
        (["up", "--ke"], "--keep-on-failure --keep-results"),
        (["logs", "--local", "d"], "demo"),
    ]:
        assert local.spawn(["bash", "-c", script, "bash", BINARY, *typed]).exits(0).out == completed + "\n"
    run.stop()


def test_exec_keeps_streams_status_and_words(muster):
    run = muster.up(roles={"w": role(replicas=2)}).ready()
    done = muster("exec", "demo/w-1", "--", *sh('echo "$MUSTER_INDEX $1"; echo err >&2; exit 4', "[a,b] $x")).exits(4)
    assert (done.out, done.err) == ("1 [a,b] $x\n", "err\n")
    muster("exec", "demo", "--", "absent").exits(127, "not found")
    muster("exec", "demo/w-2", "--", "true").exits(125, '"w-2"')
    run.stop()


@pytest.mark.parametrize("via", ["websocket", "kubectl"])
def test_exec_with_a_terminal(kube, via):
    run = kube.up(roles={"w": role()}).ready()
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 33, 101, 0, 0))
    before = termios.tcgetattr(theirs)
    script = sh('until [ "$(stty size)" = "33 101" ]; do sleep 0.1; done; echo sized; read -r status; exit "$status"')
    shell = kube("exec", "-it", f"--exec-via={via}", "demo", "--", *script, stdin=theirs, stdout=theirs)
    screen = b""
    while b"sized" not in screen:
        screen += os.read(ours, 4096)
    os.write(ours, b"6\r")
    shell.exits(6)
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)
    run.stop()


def test_forward_survives_a_replaced_replica(muster):
    serve = sh('cd "$1"; echo $$ >pid; exec python3 -m http.server "$2"', "{{workspace}}", "{{port.http}}")
    run = muster.up(roles={"web": {**WEB_SERVER, "command": serve, "restart": "always"}}).ready()
    forward = muster("forward", "demo/web", ":http")
    address = forward.prints(r"from (127\.0\.0\.1:\d+) ")
    for life in (1, 2):
        run.says("web-0 is ready", life)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/pid") as reply:
            pid = int(reply.read())
        muster("exec", "demo", "--", *sh(f"kill {pid}")).wait()
    forward.stop()
    run.stop()
