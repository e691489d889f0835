"""The application is an ordinary Flask one, under any path prefix."""

import html
import re

import httpx
import pytest
from flask import g
from werkzeug.test import Client

from benchmarks.harness.processes import KEYS
from nightly import night, retrain
from service.api.views import Shortcut
from tests.support import AB, app_of, b_is_better, play

ADMIN = {"Authorization": f"Bearer {KEYS['admin']}"}


def test_flasks_hooks_and_head_work(engine):
    app = app_of(engine)

    @app.url_value_preprocessor
    def take_name(endpoint, values):
        g.name = values.pop("name", None)

    @app.after_request
    def wrap(response):
        response.set_data(b"[%b]" % response.get_data())
        return response

    app.add_url_rule("/own/<name>", "own", lambda: f'"{g.name}"', methods=["POST"])
    web = app.test_client()
    assert [web.post("/own/x").text for _ in range(2)] == ['["x"]'] * 2
    [decision] = web.post("/v1/decisions", json={"call_id": "c"}, headers=ADMIN).json
    assert decision["logged"]
    assert (web.get("/healthz").text, web.head("/healthz").text) == ('[{"ok":true}]', "")


@pytest.mark.parametrize("prefix", ["", "/ops/recovery"])
def test_every_link_keeps_the_prefix_that_a_proxy_names(serve, engine, prefix):
    play(engine, 60, b_is_better)
    night(engine)
    with httpx.Client(base_url=serve().url, headers={"X-Forwarded-Prefix": prefix}) as proxy:
        assert proxy.get("/").headers["Location"] == f"{prefix}/dashboard"
        form = {"key": KEYS["admin"], "after": f"{prefix}/dashboard/versions"}
        assert f'value="{form["after"]}"' in proxy.get("/dashboard/versions").text
        login = proxy.post("/dashboard/login", data=form)
        assert login.headers["Location"] == form["after"]
        assert f"Path={prefix}/dashboard;" in login.headers["Set-Cookie"]
        proxy.headers["Cookie"] = login.headers["Set-Cookie"].partition(";")[0]
        waiting, seen = {f"{prefix}/dashboard"}, set()
        while waiting:
            seen.add(link := waiting.pop())
            assert link.startswith(f"{prefix}/dashboard")
            page = proxy.get(html.unescape(link).removeprefix(prefix)).raise_for_status()
            if "text/html" in page.headers["Content-Type"] and len(seen) < 40:
                waiting |= {*re.findall(r'(?:href|src)="(/[^"]*)"', page.text)} - seen
    assert len(seen) > 20


@pytest.mark.parametrize(
    ("path", "body", "key"),
    [
        ("/v1/turns", b'{"call_id": "c", "understood": true}', "bot"),
        ("/v1/turns", b'{"call_id": "c"', "bot"),
        ("/v1/turns", b'{"call_id": 7}', "bot"),
        ("/v1/turns", b"{}", "nobody"),
        ("/v1/rollback", b"{}", "bot"),
        ("/v1/points/nowhere/decisions", b'{"call_id": "c"}', "bot"),
        ("/v1/points/caf%C3%A9/decisions", b'{"call_id": "c"}', "bot"),
        ("/v1/models", b"{}", "admin"),
    ],
)
def test_the_servers_shortcut_answers_as_flask_does(engine, path, body, key):
    app, headers = app_of(engine), {"Authorization": f"Bearer {KEYS.get(key)}"}
    plain, short = (Client(a).post(path, data=body, headers=headers) for a in (app, Shortcut(app)))
    assert (short.status, short.content_type, short.json) == (
        plain.status,
        plain.content_type,
        plain.json,
    )


def test_what_if_does_not_favour_a_strategy_that_was_never_tried(engine, open_engine):
    play(engine, 200, b_is_better)
    retrain(engine)
    engine = open_engine(AB + "[strategies.NEW]")
    web = app_of(engine).test_client()
    assert "It would choose <b>B</b>" in web.get("/dashboard/what-if", headers=ADMIN).text
