"""What a user would assemble: Flask, gunicorn and Vowpal Wabbit, logging as durably as we do."""

import json
import os
import random
import sqlite3
import threading
import time
import uuid

import psycopg
import redis
from flask import Flask, abort, jsonify, request

from benchmarks.common import STRATEGIES
from benchmarks.scoring import trained_vowpal, vowpal_lines

app, lock, workspace = Flask(__name__), threading.Lock(), trained_vowpal()
if (url := os.environ["STORE"]).startswith("redis"):
    client = redis.Redis.from_url(url)

    def log(record):
        client.xadd("decisions", {"body": record})
elif url.startswith("postgresql"):
    own = threading.local()
    with psycopg.connect(url) as first:
        first.execute("CREATE TABLE IF NOT EXISTS log (id bigserial PRIMARY KEY, body text)")

    def log(record):
        if not hasattr(own, "connection"):
            own.connection = psycopg.connect(url, autocommit=True)
        own.connection.execute("INSERT INTO log (body) VALUES (%s)", [record])
else:
    connection = sqlite3.connect(url, check_same_thread=False, isolation_level=None)
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (body TEXT)"
    )
    writing = threading.Lock()

    def log(record):
        with writing:
            connection.execute("INSERT INTO log VALUES (?)", [record])


@app.post("/v1/decisions")
def decide():
    if request.headers.get("Authorization") != f"Bearer {os.environ['RECOVERY_BOT_KEY']}":
        abort(401)
    body = request.get_json()
    with lock:
        chances = workspace.predict(vowpal_lines(body["features"]))
    [at] = random.choices(range(len(chances)), chances)
    answer = {
        "decision_id": uuid.uuid4().hex,
        "strategy": STRATEGIES[at],
        "propensity": chances[at],
    }
    log(json.dumps({**body, **answer, "time": time.time()}))
    return jsonify(answer)
