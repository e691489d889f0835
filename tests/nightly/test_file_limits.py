"""Small files that would unpack into all memory are refused before they are loaded."""

import json
import subprocess

import polars as pl
import pytest
import xlsxwriter

from benchmarks.harness.processes import ENV, command, peak_megabytes
from nightly.files.importing import import_log


def workbook(path, mark):
    with xlsxwriter.Workbook(path) as book:
        sheets = {name: book.add_worksheet(name) for name in ("Calls", "Unused")}
        sheets["Calls"].write_row("A1", ["strategy", "success"])
        sheets["Calls"].write_row("A2", ["A", 1])
        mark(sheets, book)


def repeated(rows, **more):
    columns = {"strategy": "A", "success": 1, **more}
    return pl.select(**{name: pl.repeat(value, rows) for name, value in columns.items()})


def line(**more):
    return json.dumps({"strategy": "A", "success": 1, **more})


DEEP = line(x=0).replace("0}", '{"a":' * 900 + "0" + "}" * 901)
WIDE = ",".join(["strategy", "success", *(f"f{at}" for at in range(900))])
FILES = {
    "stray.xlsx": (
        lambda path: workbook(path, lambda s, _: s["Calls"].write("XFD1048576", "x")),
        "XFD1048576",
    ),
    "unused.xlsx": (
        lambda path: workbook(path, lambda s, _: s["Unused"].write("ZZ1048576", 1)),
        "sheet `Unused`",
    ),
    "deep.jsonl": (lambda path: path.write_text(DEEP), "nested more than"),
    "deep.json": (lambda path: path.write_text(f"[{DEEP}]"), "nested more than"),
    "lists.json": (lambda path: path.write_text("[" * 100_000), "nested more than"),
    "keys.jsonl": (
        lambda path: path.write_text("\n".join(line(**{f"k{n}": 1}) for n in range(20_000))),
        "columns",
    ),
    "inner.jsonl": (
        lambda path: path.write_text("\n".join(line(x={f"k{n}": 1}) for n in range(20_000))),
        "columns",
    ),
    "rows.parquet": (lambda path: repeated(60_000_000).write_parquet(path), "60,000,000 rows"),
    "text.parquet": (
        lambda path: repeated(1_000_000, note="x" * 3000).write_parquet(path),
        "bytes",
    ),
    "sparse.csv": (lambda path: path.write_text(WIDE + "\nA,1" * 1_000_000), "cells"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit_is_refused_in_little_memory(configure, tmp_path, name):
    write, message = FILES[name]
    write(tmp_path / name)
    configure()
    with subprocess.Popen(
        command("import", name), cwd=tmp_path, env=ENV, stderr=subprocess.PIPE, text=True
    ) as job:
        megabytes = peak_megabytes(job)
        assert message in job.stderr.read()
    assert job.returncode == 1 and megabytes < 500


def test_a_cell_that_is_only_formatted_counts_for_nothing(engine, tmp_path):
    def format_far_cell(sheets, book):
        sheets["Calls"].write_blank("XFD1048576", None, book.add_format({"bold": True}))

    workbook(tmp_path / "log.xlsx", format_far_cell)
    assert import_log(engine, tmp_path / "log.xlsx").added == 1
