"""Several bots in one real server."""

import os
import re
import signal
from urllib.parse import urlencode

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from twilio.request_validator import RequestValidator

from benchmarks.harness.processes import ENV, KEYS, TWILIO_TOKEN, Server, free_port, wait_for
from nightly import labelled_log
from recovery import Engine
from recovery.client import Client
from recovery.config.loading import load_config
from service.http.keys import VARIABLES, Keys
from tests.support import AB, b_is_better, cli, play

OWN_STORE = 'store = "sqlite:///{bot}.db"\n'


@pytest.fixture
def serve_bots(tmp_path, request):
    def start(env=None, **configs):
        for name, text in configs.items():
            (tmp_path / f"{name}.toml").write_text(text)
        first, *others = (tmp_path / f"{name}.toml" for name in configs)
        request.addfinalizer((server := Server(first, others=others, env=env)).stop)
        return server

    return start


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def samples(response, name):
    families = text_string_to_metric_families(response.raise_for_status().text)
    found = [sample for family in families for sample in family.samples]
    assert all("bot" in sample.labels for sample in found)
    return {sample.labels["bot"]: sample.value for sample in found if sample.name == name}


def test_each_has_its_own_config_log_and_models_under_one_scheduler(serve_bots, tmp_path):
    often = "[nightly]\nevery_minutes = 0.02\n"
    other = '[strategies.X]\nprompt = "Pardon?"\n'
    server = serve_bots(shop=OWN_STORE + AB + often, bank=OWN_STORE + other)
    with Client(f"{server.url}/bots/bank", KEYS["bot"], deadline=30) as client:
        assert client.decide("c").prompt == "Pardon?"
    with Engine.open(tmp_path / "shop.toml") as shop, Engine.open(tmp_path / "bank.toml") as bank:
        play(shop, 60, b_is_better)
        wait_for(lambda: server.decide("c", under="/bots/shop", turn=1)["model_version"])
        assert server.decide("d", under="/bots/bank")["model_version"] is None
        assert {*labelled_log(bank)["strategy"]} == {"X"}
    assert samples(server.bot.get("/metrics"), "recovery_decisions_total")["bank"] == 2
    assert samples(server.bot.get("/bots/bank/metrics"), "recovery_degraded_total").keys() == {
        "bank"
    }
    for path in ("/v1/decisions", "/bots/nobody/v1/decisions"):
        response = server.bot.post(path, json={"call_id": "c"})
        assert response.status_code == 404 and "/bots/NAME" in response.json()["detail"]


def test_a_key_reaches_only_its_own_bot(serve_bots, tmp_path):
    """The shell has loaded one bot's file, another has a file too, and a third gets new keys."""
    (tmp_path / "a.keys").write_text("".join(f"{VARIABLES[r]}={k}\n" for r, k in KEYS.items()))
    (tmp_path / "b.keys").write_text("".join(f"{name}=b-{r}\n" for r, name in VARIABLES.items()))
    server = serve_bots(**dict.fromkeys("abc", OWN_STORE + AB))
    made = Keys.load(tmp_path / "c.toml").by_role["admin"][0]
    admins = {"a": KEYS["admin"], "b": "b-admin", "c": made}
    for holder, key in admins.items():
        with httpx.Client(base_url=server.url) as browser:
            browser.post(f"/bots/{holder}/dashboard/login", data={"key": key})
            [cookie] = browser.cookies.values()
        assert samples(server.bot.get("/metrics", headers=bearer(key)), "recovery_store_up") == {
            holder: 1
        }
        for bot in admins:
            renamed = {"Cookie": f"recovery_session_{bot}={cookie}"}
            answers = [
                httpx.get(f"{server.url}/bots/{bot}/v1/models", headers=bearer(key)),
                httpx.get(f"{server.url}/bots/{bot}/dashboard/decisions", headers=renamed),
            ]
            assert [a.status_code for a in answers] == [200 if bot == holder else 401] * 2


def test_a_bots_own_file_shuts_out_the_common_keys(serve_bots, tmp_path):
    (tmp_path / "b.keys").write_text("RECOVERY_BOT_KEY=only-b\n")
    server = serve_bots(a=OWN_STORE + AB, b=OWN_STORE + AB)

    def opens(key):
        found = (server.bot.get(f"/bots/{bot}/metrics", headers=bearer(key)) for bot in "ab")
        return [response.is_success for response in found]

    assert [*map(opens, [KEYS["bot"], "only-b", KEYS["admin"]])] == [
        [True, False],
        [False, True],
        [True, True],
    ]
    assert re.search('RECOVERY_BOT_KEY in the env.*"bot": "b"', server.log.read_text())


def test_one_login_serves_bots_with_the_same_keys_and_so_does_one_logout(serve_bots):
    server = serve_bots(a=OWN_STORE + AB, b=OWN_STORE + AB)
    proxied = {"X-Forwarded-Prefix": "/ops"}
    assert httpx.get(server.url, headers=proxied).headers["Location"] == "/ops/bots/a/dashboard"
    assert 'href="/ops/bots/b/dashboard/versions"' in (
        server.analyst.get("/bots/a/dashboard/versions", headers=proxied).text
    )
    with httpx.Client(base_url=server.url) as browser:
        browser.post("/bots/a/dashboard/login", data={"key": KEYS["analyst"]})
        copied = dict(browser.cookies)
        page = browser.get("/bots/b/dashboard/versions").raise_for_status().text
        token = re.search('name="token" value="(.*?)"', page)[1]
        browser.post("/bots/b/dashboard/logout", data={"token": token})
    with httpx.Client(base_url=server.url, cookies=copied) as thief:
        assert [thief.get(f"/bots/{bot}/dashboard").status_code for bot in "ab"] == [401, 401]


def test_a_broken_config_or_a_dead_store_touches_no_other_bot(serve_bots, start_redis, tmp_path):
    (dead := start_redis()).stop()
    frozen = start_redis()
    server = serve_bots(
        sound=OWN_STORE + AB,
        broken="strategies = [",
        dead=f'store = "{dead.url}"\n{AB}[redis]\nprefix = "dead"',
        frozen=f'store = "{frozen.url}"\n' + AB,
    )
    frozen.process.send_signal(signal.SIGSTOP)
    assert server.decide("c", under="/bots/frozen")["degraded"]
    assert wait_for(lambda: server.decide("c", under="/bots/sound")["logged"])
    paths = ["", *(f"/bots/{bot}" for bot in ("sound", "broken", "dead", "frozen"))]
    assert [server.bot.get(f"{path}/readyz").status_code for path in paths] == [200] * 2 + [503] * 3
    started = samples(server.bot.get("/metrics"), "recovery_bot_started")
    assert started == {"sound": 1, "broken": 0, "dead": 0, "frozen": 1}
    wait_for(lambda: re.search('not valid TOML.*"bot": "broken"', server.log.read_text()))
    assert "broken has not started" in server.analyst.get("/bots/sound/dashboard/versions").text
    assert re.search('is unavailable.*"bot": "frozen"', server.log.read_text())
    (tmp_path / "broken.toml").write_text('store = "sqlite:///sound.db"\n' + AB)
    wait_for(lambda: "have the same store" in server.log.read_text())

    (tmp_path / "broken.toml").write_text(OWN_STORE + AB)
    (tmp_path / "sound.toml").write_text(OWN_STORE + AB.replace("Say it again.", "Eh?"))
    dead.start()
    wait_for(lambda: all(server.bot.get(f"{path}/readyz").is_success for path in paths[:4]))
    assert server.decide("d", under="/bots/sound", exclude=["B"])["prompt"] == "Eh?"


@pytest.mark.parametrize("public_url", ["", "https://line.test", "https://line.test/bots/b"])
def test_twilio_signs_the_bots_own_url(serve_bots, public_url):
    twilio = f'[twilio]\npublic_url = "{public_url}"' if public_url else ""
    server = serve_bots(a=OWN_STORE + AB, b=OWN_STORE + AB + twilio)
    url = f"{'https://line.test' if public_url else server.url}/bots/b/v1/twilio"
    form = {"CallSid": "CA1"}
    signed = {"X-Twilio-Signature": RequestValidator(TWILIO_TOKEN).compute_signature(url, form)}
    answers = [
        httpx.post(f"{server.url}/bots/{bot}/v1/twilio", content=urlencode(form), headers=signed)
        for bot in "ab"
    ]
    assert [answer.is_success for answer in answers] == [False, True]
    assert f'action="{url}' in answers[1].text


@pytest.mark.parametrize(
    ("names", "complaint"),
    [
        (["a.toml", "b.toml"], "have the same store"),
        (["a.toml", "sub/A.toml"], "of one name"),
        (["a.toml", "my bot.toml"], "only letters"),
    ],
)
def test_bots_that_cannot_be_told_apart_are_refused(tmp_path, names, complaint):
    (tmp_path / "sub").mkdir()
    for name in names:
        (tmp_path / name).write_text(AB)
    port = f"--port={free_port()}"
    assert complaint in cli("serve", port, *(f"-c{name}" for name in names), cwd=tmp_path, code=1)


def test_the_environment_gives_each_bot_a_schema_of_one_database(serve_bots, postgres):
    url = postgres.new_database()
    server = serve_bots(ENV | {"RECOVERY_STORE": url + "?schema={bot}"}, a=AB, b=AB)
    wait_for(lambda: server.bot.post("/bots/b/v1/calls/end", json={"call_id": "c"}).is_success)
    counts = "SELECT (SELECT count(*) FROM a.recovery_log), count(*) > 0 FROM b.recovery_log"
    assert postgres.sql(counts, url.rpartition("/")[2]) == [(0, True)]
    assert not [*server.config.parent.glob("*.db")]


def test_the_environments_store_overrides_the_configs(configure, monkeypatch):
    path = configure('store = "sqlite:///staging.db"\n' + AB)
    monkeypatch.setitem(os.environ, "RECOVERY_STORE", "sqlite:///{bot}-production.db")
    assert load_config(path).store == "sqlite:///recovery-production.db"
