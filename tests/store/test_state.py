import json
import stat

from support.muster import BINARY, role

# Version 1 of both formats. Every later release must read these as they are.
RECORD = {
    "version": 1,
    "name": "demo",
    "backend": "local",
    "phase": "Failed",
    "started": "2026-01-01T00:00:00Z",
    "ended": "2026-01-01T00:00:05Z",
    "logs": "saved",
    "members": [{"name": "w-0", "unit": "w", "state": "failed", "restarts": 0, "replica": True}],
    "outcome": {"cause": "failed", "status": 3, "source": "w-0", "reason": "w-0 exited with status 3"},
}
LOG = b"muster-log 1\n@ 1767225601000000000 o w-0 8\none\ntwo\n@ 1767225602500000000 e w-0/side 6\nthree\n"


def save(muster, record, log):
    folder = muster.state / "runs/1767225600000000-abcd.demo"
    folder.mkdir(parents=True)
    (folder / "record.json").write_text(json.dumps(record))
    (folder / "log").write_bytes(log)


def test_version_1_opens_even_if_a_kill_cut_its_last_frame(local):
    save(local, RECORD, LOG + b"@ 1767225603000000000 o w-0 9\nfou")
    assert local("logs", "demo", "--timestamps").exits(0).out.splitlines() == [
        "[w-0] 2026-01-01T00:00:01Z one",
        "[w-0] 2026-01-01T00:00:01Z two",
        "[w-0/side] 2026-01-01T00:00:02.500Z three",
    ]
    assert local.status().items() >= RECORD.items()


def test_a_later_version_is_refused_by_name(local):
    save(local, {**RECORD, "version": 99}, b"muster-log 9\n")
    local("get", "demo").exits(1, "version 99", "newer muster")
    local("logs", "demo").exits(1, "muster-log 9", "newer muster")


def test_gc_removes_only_what_has_ended_and_is_old(local):
    local.up(tasks={"t": {"command": ["true"]}}, until="t").exits(0)
    (ended,) = local.state.glob("runs/*")
    assert stat.S_IMODE(ended.stat().st_mode) == 0o700
    running = local.up(roles={"w": role()}).ready()
    assert local.spawn([BINARY, "gc"]).exits(0).out == ""
    assert local.spawn([BINARY, "gc", "--older-than=0", "--dry-run"]).exits(0).out == f"{ended}\n"
    assert ended.exists()
    assert local.spawn([BINARY, "gc", "--older-than=0"]).exits(0).out == f"{ended}\n"
    assert not ended.exists()
    assert local.status()["phase"] == "Running"
    running.stop()


def test_a_kill_at_any_byte_leaves_what_was_saved_before(local):
    save(local, RECORD, b"")
    (folder,) = local.state.glob("runs/*")
    (folder / "record.json.new").write_text('{"version": 1, "na')
    for size in [*range(0, len(LOG), 7), len(LOG)]:
        (folder / "log").write_bytes(LOG[:size])
        whole_lines = 3 if size == len(LOG) else 2 * (b"two\n" in LOG[:size])
        assert (
            local("logs", "demo").exits(0).out.splitlines()
            == ["[w-0] one", "[w-0] two", "[w-0/side] three"][:whole_lines]
        )
    assert local.status().items() >= RECORD.items()
