"""Memory follows the values in the log, however many names they come under."""

import json
import subprocess
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from benchmarks.harness.processes import ENV, command, peak_megabytes
from nightly import labelled_log
from nightly.analysis.overview import update_findings
from nightly.labelling import feature_table
from recovery import events
from recovery.events import Decided
from recovery.ids import new_id
from recovery.log import records
from tests.support import b_is_better, play


@given(
    st.integers(0, 10**6),
    st.lists(st.integers(1, 300), min_size=1, max_size=3),
    st.sampled_from([3, 80, 900]),
)
def test_every_value_is_in_a_column_or_with_its_row(seed, sizes, names):
    rng = Random(seed)
    pages = [
        [
            {f"f{int(names * rng.random() ** 3)}": rng.random() for _ in range(rng.randrange(4))}
            for _ in range(size)
        ]
        for size in sizes
    ]
    parsed = [
        feature_table.Page.parse(b"\n".join(map(events.encode, page)), len(page)) for page in pages
    ]
    columns, rare = feature_table.join(parsed, wanted=["f2"])
    for at, record in enumerate(record for page in pages for record in page):
        in_columns = {column.name: column[at] for column in columns if column[at] is not None}
        assert in_columns | json.loads(rare[at] or "{}") == record
    assert not rare.str.contains('"f2"').any()


def test_rare_names_are_exported_and_shown_in_data_health(engine):
    play(engine, 150, b_is_better)
    for at in range(60):
        engine.decide(f"junk{at}", {f"latency_{at}": at})
    log = labelled_log(engine)
    assert "latency_7" not in log and json.loads(log["rare_features"][157]) == {"latency_7": 7}
    assert any(
        "60 feature names, such as `latency_0`" in warning
        for warning in update_findings(engine).health
    )


def test_thousands_of_names_do_not_grow_the_nightly_job(engine, tmp_path):
    def log(batch, many_features):
        decisions = [
            Decided(
                id=new_id(),
                time=1.8e9,
                call_id=f"{batch}{at}",
                action="AB"[at % 2],
                allowed=("A", "B"),
                reason="imported",
                features=features,
                batch="b",
                outcome=at % 7 < 3,
            )
            for at, features in enumerate(many_features)
        ]
        for start in range(0, len(decisions), 1000):
            engine.store.append([*map(records.entry, decisions[start : start + 1000])])

    def nightly_megabytes():
        with subprocess.Popen(command("nightly"), cwd=tmp_path, env=ENV) as job:
            megabytes = peak_megabytes(job)
        assert job.returncode == 0
        return megabytes

    log("plain", [{"words": at % 10} for at in range(60_000)])
    engine.store.append([records.entry(events.Imported(id="import", time=1.8e9, batch="b"))])
    plain = nightly_megabytes()
    log("one each", [{f"latency_{at}": at} for at in range(900)])
    log("many at once", [{f"name_{call}_{at}": at for at in range(990)} for call in range(2)])
    assert nightly_megabytes() < 1.3 * plain
