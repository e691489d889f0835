"""The alert rules, by promtool and against a real server's metrics."""

import re
import subprocess
import time
from pathlib import Path

from benchmarks.harness.inputs import ROOT
from benchmarks.harness.processes import Server
from nightly import night
from nightly.analysis.counts import update_counts
from tests.support import AB, b_is_better, play, program

RULES = ROOT / "deploy" / "alerts.yaml"


def promtool(*arguments, given=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_rule_fires_for_the_bot_that_is_sick():
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("alerts.test.yaml"))


def test_the_rules_read_what_a_server_gives_when_labels_dry_up(open_engine, tmp_path, request):
    play(open_engine(clock=lambda: time.time() - 4 * 86_400), 50, b_is_better)
    silent = open_engine(clock=lambda: time.time() - 3600)
    for call in range(150):
        silent.decide(f"unanswered{call}")
    night(engine := open_engine())
    for call in range(100):
        engine.decide(f"under way{call}")
    update_counts(engine)
    (other := tmp_path / "other.toml").write_text('store = "sqlite:///other.db"\n' + AB)
    request.addfinalizer((server := Server(engine.config.path, others=[other])).stop)
    server.decide("c", under="/bots/recovery")
    promtool("check", "metrics", given=server.analyst.get("/metrics").text)
    given = server.metrics()
    assert {*re.findall(r"recovery_\w+", RULES.read_text())} <= given.keys()
    assert given["recovery_unknown_label_ratio"] == 0.75
    assert round(given["recovery_label_age_seconds"] / 86_400) == 4
