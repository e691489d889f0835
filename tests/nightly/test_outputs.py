"""A file that is written replaces only an earlier one of its kind, and only once it is whole."""

import subprocess

import pytest

from benchmarks.harness.processes import ENV, command
from nightly import retrain
from tests.support import b_is_better, cli, play

WRITERS = {
    "report.html": ["report"],
    "log.csv": ["export"],
    "log.jsonl": ["export"],
    "log.parquet": ["export"],
    "model.json": ["export"],
    "terms.csv": ["export", "--models"],
}


@pytest.fixture
def folder(engine, tmp_path):
    play(
        engine,
        200,
        lambda strategy, features: b_is_better(strategy, features) * features["words"] / 9,
    )
    retrain(engine)
    engine.close()
    return tmp_path


def test_no_other_file_is_replaced(folder):
    cli("export", "log.csv", cwd=folder)
    (folder / "reviews.csv").write_text("decision_id,label,label_source\nd,success,reviewed\n")
    (folder / "notes.json").write_text('{"learned_to": "read"}')
    (folder / "link.html").symlink_to("recovery.db")
    attempts = [
        ("report", name) for name in ("recovery.db", "recovery.toml", "log.csv", "link.html")
    ]
    attempts += [
        ("export", "reviews.csv"),
        ("export", "notes.json"),
        ("export", "log.csv", "--models"),
    ]
    for name, *arguments in attempts:
        content = (folder / arguments[0]).read_bytes()
        assert "is no earlier" in cli(name, *arguments, cwd=folder, code=1)
        assert (folder / arguments[0]).read_bytes() == content


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_leaves_the_earlier_file(folder, name):
    """The limit on file sizes sets in once the store has been read."""
    arguments = [*WRITERS[name], name]
    cli(*arguments, cwd=folder)
    earlier, files = (folder / name).read_bytes(), {*folder.iterdir()}
    script = """
import resource, service.cli
from nightly.files.outputs import Output
writing = Output.writing
def on_a_full_disk(*given):
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
    return writing(*given)
Output.writing = on_a_full_disk
service.cli.main()
"""
    done = subprocess.run(
        [command()[0], "-c", script, *arguments],
        cwd=folder,
        env=ENV,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "has room" in done.stderr and "Traceback" not in done.stderr, (
        done.stderr
    )
    assert (folder / name).read_bytes() == earlier
    assert not [
        path for path in {*folder.iterdir()} - files if not path.name.startswith("recovery.db")
    ]
