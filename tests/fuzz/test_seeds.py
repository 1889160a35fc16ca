"""Runs each target on its seeds, which hold what has crashed it before. `tools/sanitize fuzz` looks for more."""

from pathlib import Path

import pytest

from support.muster import BUILD


@pytest.mark.parametrize("seeds", sorted(Path(__file__).with_name("seeds").iterdir()), ids=lambda path: path.name)
def test_the_seeds(local, seeds):
    files = sorted(seeds.iterdir())
    run = local.spawn([BUILD / "tests/fuzzer", *files], env={"MUSTER_FUZZ": seeds.name}).exits(0)
    assert run.err.count("Executed ") == len(files)
