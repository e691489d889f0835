"""A real Redis, as it is misconfigured, hidden, filled, emptied and failed over."""

import shutil
import signal
import subprocess
import sys

import pytest

from benchmarks.harness.inputs import logged
from benchmarks.harness.processes import ENV, free_port, wait_for
from nightly import labelled_log, night, retrain
from recovery.errors import StoreRefused, StoreUnavailable
from recovery.events import Decided
from tests.support import AB, b_is_better, cli, files_holding, play, program

DAY = 86_400
KEEP_TEXT = "[privacy]\nkeep_text = true\n"


def config(server, options=""):
    return f'store = "{server.url}"\n{AB}[redis]\n{options}\n'


def archive_all(engine, day=0):
    engine.store.tidy(2 * day * DAY)
    engine.store.tidy((2 * day + 1) * DAY)


def test_redis_stays_bounded_and_the_archive_stays_readable(open_engine, start_redis, tmp_path):
    server = start_redis("appendfsync no")
    engine = open_engine(config(server, "accept_data_loss = true"))
    first = engine.decide("early", {"note": "secret"}).decision_id
    sizes = []
    for day in range(18):
        play(engine, 30, b_is_better, seed=day)
        retrain(engine, force=True)
        engine.store.tidy(day * DAY)
        client = server.client
        sizes.append(
            (client.dbsize(), client.zcard("recovery:entries"), client.hlen("recovery:ids"))
        )
    assert sizes[-1] == sizes[3] and sizes[-1][1] == 60
    assert server.client.hlen("recovery:documents") == 17
    assert len(labelled_log(engine)) == 541
    assert engine.versions.load(1).number == 1
    engine.label([{"decision_id": first, "label": "failure"}])
    assert labelled_log(engine)["label"][0] == "failure"
    engine.erase("early")
    assert engine.store.call("early") == [] and len(labelled_log(engine)) == 540

    shutil.rmtree(tmp_path / "recovery-archive")
    with pytest.raises(StoreRefused, match="Mount it"):
        retrain(engine)


def test_erased_words_leave_memory_and_every_file_even_during_a_rewrite(
    open_engine, start_redis, tmp_path
):
    server = start_redis("rdbcompression no", "save 3600 1")
    engine = open_engine(config(server) + KEEP_TEXT)
    for call, text in [("before", "apple"), ("caller", "tangerine"), ("after", "apple")]:
        engine.decide(call, text=text)
    server.client.save()
    server.client.config_set("rdb-key-save-delay", 50_000)
    server.client.bgrewriteaof()
    assert files_holding(b"tangerine", tmp_path)
    engine.erase("caller")
    assert files_holding(b"tangerine", tmp_path) == []
    dumps = b"".join(map(server.client.dump, server.client.keys()))
    assert b"apple" in dumps and b"tangerine" not in dumps


def test_a_denied_rewrite_fails_the_erasure_until_it_is_allowed_or_vouched_for(
    open_engine, start_redis, tmp_path
):
    server = start_redis("user default on nopass ~* &* +@all -bgrewriteaof")
    engine = open_engine(config(server) + KEEP_TEXT)
    engine.decide("one", text="tangerine")
    engine.decide("two")
    with pytest.raises(StoreUnavailable, match="will not rewrite its files"):
        engine.erase("one")
    server.client.execute_command("ACL SETUSER default +bgrewriteaof")
    engine.erase("one")
    assert files_holding(b"tangerine", tmp_path) == []
    server.client.execute_command("ACL SETUSER default -bgrewriteaof")
    open_engine(config(server, 'vouch_for = ["erasure"]')).erase("two")
    assert logged(engine.store, Decided) == []


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        (["maxmemory-policy allkeys-lru"], "maxmemory-policy noeviction"),
        (["appendonly no", "save 3600 1"], "appendonly yes"),
        (["appendfsync everysec"], "appendfsync always"),
        (["no-appendfsync-on-rewrite yes"], "no-appendfsync-on-rewrite no"),
    ],
)
def test_a_redis_that_may_lose_data_is_refused_unless_accepted(
    open_engine, start_redis, settings, remedy
):
    server = start_redis(*settings)
    with pytest.raises(StoreRefused, match=remedy):
        open_engine(config(server, 'vouch_for = ["durability"]'))
    assert open_engine(config(server, "accept_data_loss = true")).decide("c").logged


def test_a_redis_that_comes_back_unsafe_is_refused(open_engine, start_redis):
    server = start_redis()
    engine = open_engine(config(server))
    server.client.config_set("appendonly", "no")
    server.client.client_kill_filter(_type="normal", skipme=True)
    assert not engine.decide("c").logged


@pytest.mark.parametrize(
    ("denied", "unverified"),
    [
        ("-config", "`appendfsync always`"),
        ("-config -info", "`appendonly yes`"),
        ("-info", None),
        ("empty", "fsync"),
    ],
)
def test_what_a_hosted_redis_hides_is_named_and_can_be_vouched_for(
    open_engine, start_redis, monkeypatch, denied, unverified
):
    if denied == "empty":
        monkeypatch.setattr("redis.Redis.config_get", lambda *_: {})
    server = start_redis(f"user default on nopass ~* &* +@all {denied.removeprefix('empty')}")
    if unverified:
        with pytest.raises(StoreRefused, match=f"could not be verified.*{unverified}.*vouch_for"):
            open_engine(config(server))
    engine = open_engine(config(server, 'vouch_for = ["durability"]' if unverified else ""))
    assert engine.decide("c").logged
    assert [unverified in warning for warning in engine.store.examine()] == (
        [True] if unverified else []
    )


def test_redis_over_tls_with_a_password(open_engine, start_redis, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    request = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run([*request, *subject], check=True, capture_output=True)
    tls = [
        f"tls-port {port}",
        f"tls-cert-file {certificate}",
        f"tls-key-file {key}",
        "tls-auth-clients no",
    ]
    start_redis("requirepass sesame", *tls, password="sesame")
    text = f'store = "rediss://:%s@127.0.0.1:{port}?ssl_ca_certs={certificate}"\n' + AB
    assert open_engine(text % "sesame").decide("c").logged
    with pytest.raises(StoreUnavailable) as raised:
        open_engine(text % "hunter2")
    assert "hunter2" not in str(raised.value)


def test_a_failover_loses_nothing_that_was_acknowledged(open_engine, start_redis, tmp_path):
    quick = ("repl-diskless-sync-delay 0", "rdbcompression no")
    master = start_redis(*quick)
    replicas = [start_redis(*quick, f"replicaof 127.0.0.1 {master.port}") for _ in range(2)]
    wait_for(
        lambda: all(replica.client.info()["master_link_status"] == "up" for replica in replicas)
    )
    sentinel = start_redis(
        f"sentinel monitor main 127.0.0.1 {master.port} 1",
        "sentinel down-after-milliseconds main 500",
        "sentinel failover-timeout main 2000",
        "user default off",
        "user watcher on >sesame ~* &* +@all",
        sentinel=True,
        username="watcher",
        password="sesame",
    )
    wait_for(
        lambda: (
            [s.get("master-link-status") for s in sentinel.client.sentinel_slaves("main")]
            == ["ok", "ok"]
        )
    )
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
    login = "sentinel_username=watcher&sentinel_password=sesame"
    engine = open_engine(f'store = "redis+sentinel://{hosts}/main/0?{login}"\n' + AB + KEEP_TEXT)
    acknowledged = [wait_for(lambda: engine.decide("c").decision_id) for _ in range(20)]
    engine.decide("erased", text="tangerine")
    engine.erase("erased")
    assert files_holding(b"tangerine", tmp_path) == []

    master.client.execute_command("ACL SETUSER default -psync -sync")
    master.client.client_kill_filter(_type="replica")
    assert [engine.decide("cut off", event_id="retried").logged for _ in range(2)] == [False, False]
    master.stop()
    acknowledged.append(wait_for(lambda: engine.decide("d").decision_id))
    assert {*acknowledged} <= {decided.id for decided in logged(engine.store, Decided)}


def test_a_job_that_lost_its_lock_writes_nothing(open_engine, start_redis, tmp_path):
    server = start_redis()
    engine = open_engine(config(server))
    play(engine, 100, b_is_better)
    stall = """
import os, signal, service.cli
from recovery.models.versions import Versions
publish = Versions.publish
def stall_and_publish(*given):
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
    publish(*given)
Versions.publish = stall_and_publish
service.cli.main()
"""
    options = {
        "cwd": tmp_path,
        "env": ENV,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    with subprocess.Popen([sys.executable, "-c", stall, "nightly"], **options) as job:
        try:
            job.stdout.readline()
            play(engine, 100, b_is_better, seed=1)
            assert retrain(engine).version == 1
            documents = server.client.hgetall("recovery:documents")
        finally:
            job.send_signal(signal.SIGCONT)
        assert "another took over" in job.stderr.read()
    assert server.client.hgetall("recovery:documents") == documents


def test_two_prefixes_share_an_archive_folder(open_engine, start_redis):
    server = start_redis()
    engines = [open_engine(config(server, f'prefix = "{prefix}"')) for prefix in ("bot", "bot.2/x")]
    for seed, engine in enumerate(engines):
        play(engine, 40, b_is_better, seed)
        retrain(engine)
        archive_all(engine)
    published = [engine.versions.load(1) for engine in engines]
    server.client.flushall()
    assert [engine.versions.load(1) for engine in engines] == published
    assert [{call[:2] for call in labelled_log(engine)["call_id"]} for engine in engines] == [
        {"c0"},
        {"c1"},
    ]


def test_after_redis_loses_its_data_the_log_goes_on_from_the_archive(
    open_engine, start_redis, tmp_path
):
    server = start_redis()
    engine = open_engine(config(server))
    play(engine, 100, b_is_better)
    retrain(engine)
    archive_all(engine)
    server.client.flushall()
    assert engine.decide("after").model_version == 1
    play(engine, 50, b_is_better, seed=1)
    archive_all(engine, day=1)
    assert len(labelled_log(open_engine(config(server)))) == 151
    assert retrain(engine).version == 2
    assert "Redis lost its data" in cli("check", cwd=tmp_path)


def test_another_empty_redis_takes_over_an_archive_only_when_told(
    open_engine, start_redis, tmp_path
):
    engine = open_engine(config(start_redis()))
    play(engine, 10, b_is_better)
    archive_all(engine)
    replacement = config(start_redis())
    with pytest.raises(StoreRefused, match="delete the file `address`"):
        open_engine(replacement)
    next(tmp_path.glob("recovery-archive/*/address")).unlink()
    assert len(labelled_log(open_engine(replacement))) == 10


def test_the_job_frees_a_full_redis(open_engine, start_redis):
    server = start_redis()
    engine = open_engine(config(server))
    for at in range(200):
        engine.decide(f"c{at}", {"note": f"{at:4000}"})
        engine.observe(f"c{at}", at % 2 == 0)
    server.client.config_set("maxmemory", server.client.info()["used_memory"] - 300_000)
    assert not engine.decide("refused").logged
    engine.erase("c7")
    assert night(engine).published
    assert engine.decide("taken").logged
    assert len(labelled_log(engine)) == 200


def test_a_host_without_the_archive_moves_nothing_out_of_redis(open_engine, start_redis, tmp_path):
    engine = open_engine(config(start_redis()))
    play(engine, 10, b_is_better)
    archive_all(engine)
    play(engine, 10, b_is_better, seed=1)
    (tmp_path / "recovery-archive").rename(tmp_path / "unmounted")
    with pytest.raises(StoreRefused, match="Mount it"):
        archive_all(engine, day=1)
    (tmp_path / "unmounted").rename(tmp_path / "recovery-archive")
    assert len(labelled_log(engine)) == 20


def test_a_rollback_and_the_checks_outlive_a_loss_of_redis(open_engine, start_redis):
    server = start_redis()
    engine = open_engine(config(server) + "[policy]\nexplore = 0.5")
    for seed in range(2):
        play(engine, 200, b_is_better, seed)
        night(engine)
    engine.versions.roll_back()
    server.client.flushall()
    assert engine.decide("after").model_version == 1
    play(engine, 150, lambda *situation: 1 - b_is_better(*situation), seed=2)
    assert not retrain(engine).published
