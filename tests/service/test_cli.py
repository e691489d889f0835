import json
import re
import stat
import subprocess

import pytest

from benchmarks.harness.inputs import ROOT
from benchmarks.harness.processes import ENV, command, free_port, wait_for
from nightly import retrain
from recovery.errors import ConfigError
from service.http.keys import VARIABLES, Keys
from tests.support import AB, cli, play


def test_a_days_work_at_the_command_line(engine, tmp_path):
    def run(*arguments, code=0):
        return cli(*arguments, cwd=tmp_path, code=code)

    def chance(strategy, features):
        return 0.15 + 0.08 * features["words"] * (strategy == "B")

    play(engine, 690, chance)
    retrain(engine)
    play(engine, 10, chance, seed=1)
    assert json.loads(run("nightly", "--json"))["version"] == 2
    assert re.search(
        r"B: .*\n.*odds ratio.*\n.*\n words from 0 to 9 +from \d+% to \d+% .* firm", run("models")
    )
    assert "holds" in run("rollback") and json.loads(run("models", "--json"))["serving"] == 1
    assert "Version 2 is serving" in run("rollback", "--release")
    policies = json.loads(run("evaluate", "--json"))["policies"]
    assert (
        policies["always:A"]["upper"]
        < policies["learned"]["lower"]
        < policies["learned"]["estimate"]
    )
    assert "700 decisions" in run("export", "log.parquet") and "terms" in run(
        "export", "terms.csv", "--models"
    )
    assert "version 1" in run("export", "model.json", "--version", "1")
    assert json.loads(run("check", "--json"))["ok"]
    assert "1,400 events" in run("migrate", "sqlite:///backup.db")
    assert "Erased" in run("erase", "c0-1")
    for name in ("log.parquet", "model.json", "backup.db"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["models", "--config", "absent.toml"], "recovery init"),
        (["init"], "already exists"),
        (["import", "absent.csv"], "absent.csv"),
        (["import", "recovery.toml", "--column", "x"], "strategy=item_id"),
        (["export", "recovery.toml"], "is no earlier export"),
        (["export", "out.doc"], ".parquet"),
        (["export", "model.json", "--point", "nope"], "has no"),
        (["export", "absent/out.csv"], "absent/out.csv"),
        (["rollback", "7"], "no model version 7"),
        (["migrate", "mysql://db"], "sqlite:///FILE"),
        (["check", "-c", "a.toml", "--config=b.toml"], "one config at a time"),
        (["simulate", "--world", "mars"], "lets-go"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_gets_a_message_and_an_exit_code(configure, tmp_path, arguments, message):
    configure()
    assert message in cli(*arguments, cwd=tmp_path, code=1)
    assert (tmp_path / "recovery.toml").read_text() == AB


def test_keys_are_generated_once_into_a_private_file(tmp_path, monkeypatch):
    for variable in VARIABLES.values():
        monkeypatch.delenv(variable, raising=False)
    first = Keys.load(tmp_path / "recovery.toml")
    monkeypatch.setenv("RECOVERY_BOT_KEY", "mine")
    second = Keys.load(tmp_path / "recovery.toml")
    assert second.by_role == {**first.by_role, "bot": ["mine"]}
    assert [(path.name, stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.iterdir()] == [
        ("recovery.keys", 0o600)
    ]


def test_a_users_own_config_runs_against_the_simulator(configure, tmp_path):
    rules = (
        'when = \'snr > 20 and menu == "pay" or loud\'\n[features]\nsnr = "number"\n'
        'menu = "category"\nloud = "flag"'
    )
    configure(AB + rules)
    found = json.loads(cli("simulate", "--nights", 2, "--baseline", 1, "--json", cwd=tmp_path))
    assert found["simulated"] and 0.2 < found["findings"]["strategies"]["B"]["allowed"] < 0.8
    assert [path.name for path in tmp_path.iterdir()] == ["recovery.toml"]


def test_the_demos_curl_line_works(tmp_path):
    arguments = command("demo", "--nights", 2, "--baseline", 1, "--port", free_port())
    with subprocess.Popen(
        arguments, cwd=tmp_path, env=ENV, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            curl = next(line for line in demo.stdout if line.strip().startswith("curl"))
            answer = wait_for(lambda: subprocess.run(curl, shell=True, capture_output=True).stdout)
        finally:
            demo.terminate()
    assert json.loads(answer)["model_version"] == 3
    assert not [*tmp_path.iterdir()]


def test_the_wheel_holds_every_file_that_the_packages_need(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    packed = {file.distribution_path for file in WheelBuilder(str(ROOT)).recurse_included_files()}
    folders = ("constraints", "recovery", "nightly", "service")
    present = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    assert packed == {
        path.relative_to(ROOT).as_posix() for path in present if "__pycache__" not in path.parts
    }


def test_the_keys_file_is_read_as_a_shell_would_and_a_misspelt_name_is_refused(tmp_path):
    text = "".join(
        f'export {variable}="{role}" # rotated\n' for role, variable in VARIABLES.items()
    )
    assert Keys.parse(text, tmp_path).role("analyst") == "analyst"
    with pytest.raises(ConfigError, match="RECOVERY_BOT_KEY_2"):
        Keys.parse(text + "RECOVERY_BOT_KEY2=new", tmp_path)
