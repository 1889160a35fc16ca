import os
import pty

from support.muster import python, role, sh


def test_four_replicas_deliver_100000_lines_each_once_and_in_order(muster):
    run = muster.up(roles={"w": role(["seq", "100000"], replicas=4)}, until="w").exits(0)
    expected = [str(number) for number in range(1, 100001)]
    assert all(run.lines(f"w-{index}") == expected for index in range(4)), run
    assert run.out.count("\n") == 400000


def test_odd_lines_arrive_whole(muster):
    odd = python(r"import sys; sys.stdout.buffer.write(b'bad \xff\n\n10%\r20%\r\n' + b'x' * 3000000 + b'\nno newline')")
    run = muster.up(
        roles={"w": role(odd), "idle": role()}, tasks={"t": {"each": "idle", "after": ["w"], "command": odd}}
    )
    run.prints("no newline", 2)
    expected = ["bad \udcff", "", "10%", "20%", "x" * 3000000, "no newline"]
    run.stop()
    assert [run.lines(source) == expected for source in ("w-0", "t-0")] == [True, True], run


def test_json_lines_are_valid_whatever_the_bytes(local):
    run = local.up("-o", "json", tasks={"t": {"command": ["printf", r'"\\ \377 \033 é\n']}}, until="t").exits(0)
    assert [event["line"] for event in run.events("log")] == ['"\\ \ufffd \x1b é']


def test_filters_change_what_is_shown_and_not_what_is_saved(local):
    roles = {"w": role(sh("echo keep; echo drop; echo keep not"), replicas=2)}
    run = local.up("--mute=w-1", "--grep=^keep", "--exclude=not", roles=roles, until="w").exits(0)
    assert run.out == "[w-0] keep\n"
    assert local("logs", "demo").exits(0).out.count("\n") == 6


def test_a_closed_stdout_leads_to_a_clean_teardown(muster):
    reader, writer = os.pipe()
    run = muster.up(roles={"w": role(sh("while :; do echo line; sleep 0.05; done"))}, stdout=writer)
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.readline() == "[w-0] line\n"
    run.exits(141, "stdout was closed")


def test_a_reader_that_starts_late_loses_nothing(local):
    reader, writer = os.pipe()
    run = local.up(tasks={"t": {"command": ["seq", "2000000"]}}, until="t", stdout=writer)
    os.close(writer)
    run.says("demo ended")
    with open(reader) as pipe:
        assert [int(line[4:]) for line in pipe] == list(range(1, 2000001))
    run.exits(0)


def test_a_stalled_reader_does_not_hold_up_a_stop(local):
    reader, writer = os.pipe()
    run = local.up(tasks={"t": {"command": ["seq", "100000"]}}, stdout=writer)
    run.says("t is done")
    run.stop()
    assert "not all lines reached stdout" in run.err
    os.close(reader)
    os.close(writer)


def test_a_terminal_gets_colour_and_live_progress(local):
    ours, theirs = pty.openpty()
    run = local.up(
        roles={"w": role(sh("echo hello; exec sleep 300"), ready={"log": "never"})}, stdout=theirs, stderr=theirs
    )
    screen = b""
    while b"m[w-0]\x1b[0m hello" not in screen or b'w-0 is running: waiting for "never"' not in screen:
        screen += os.read(ours, 4096)
    assert b"starting demo" in screen and b"0/1" in screen
    run.stop()
    os.close(ours)
    os.close(theirs)
