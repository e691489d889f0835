"""What only PostgreSQL can do wrong, on real servers. The store contract runs on it elsewhere."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks.harness.inputs import logged
from benchmarks.harness.postgres import PASSWORD
from benchmarks.harness.processes import Server, wait_for
from nightly import labelled_log, night, retrain
from recovery.errors import ConfigError, StoreRefused, StoreUnavailable
from recovery.events import Decided, Outage
from recovery.log.migration import migrate
from recovery.store.base import Entry
from tests.service.test_faults import assert_each_once, more, traffic
from tests.support import AB, b_is_better, cli, play, program


def config(url):
    return f'store = "{url}"\n' + AB


@pytest.mark.slow
def test_it_outlasts_a_kill_a_restart_and_a_silence(serve, open_engine, start_postgres):
    postgres = start_postgres()
    server = serve(config(postgres.url), workers=2)
    faults = {
        postgres.stop: postgres.start,
        lambda: postgres.send_signal(signal.SIGSTOP): lambda: postgres.send_signal(signal.SIGCONT),
    }
    with traffic(server) as (acknowledged, failures):
        for fault, remedy in faults.items():
            fault()
            wait_for(lambda: server.decide("during")["degraded"])
            assert server.bot.get("/readyz").status_code == 503
            remedy()
            more(acknowledged)
    assert not failures
    assert_each_once(engine := open_engine(config(postgres.url)), acknowledged)
    assert logged(engine.store, Outage)


def test_a_silent_server_is_given_up_and_a_restart_costs_an_idle_client_nothing(
    start_postgres, store_at
):
    store = store_at((postgres := start_postgres()).url)
    store.append([Entry("1", "c", b"{}")])
    postgres.stop()
    postgres.start()
    assert store.position() == 1
    postgres.send_signal(signal.SIGSTOP)
    for _ in ("on the open connection", "on a new one"):
        with pytest.raises(StoreUnavailable, match="Check the URL"):
            store.position()


@pytest.mark.slow
def test_a_promoted_standby_has_all_that_was_acknowledged(serve, open_engine, start_postgres):
    primary = start_postgres()
    standby = start_postgres(standby_of=primary)
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
    primary.sql("ALTER ROLE bot SET synchronous_commit = off")  # The store must overrule it.
    primary.sql("SELECT pg_reload_conf()")
    wait_for(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)])
    both = f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}"
    url = primary.url.replace(f"127.0.0.1:{primary.port}", both)
    server = serve(config(url))
    with traffic(server) as (acknowledged, failures):
        standby.stop()
        wait_for(lambda: server.decide("unsafe")["degraded"])
        unsafe = [server.decide("unsafe")["logged"] for _ in range(25)]
        [(connections,)] = primary.sql(
            "SELECT count(*) FROM pg_stat_activity WHERE usename = 'bot'"
        )
        assert not any(unsafe) and connections < 10
        standby.start()
        more(acknowledged)
        primary.stop()
        standby.sql("SELECT pg_promote()")
        more(acknowledged)
    assert not failures
    assert_each_once(open_engine(config(url)), acknowledged)


def test_a_reader_never_passes_over_a_position(postgres, store_at):
    url, done = postgres.new_database(), threading.Event()
    reader, seen = store_at(url), []
    reader.open()

    def write(writer):
        with closing(store_at(url)) as store:
            for batch in range(60):
                size = 1 + 80 * (writer % 2)  # A large commit is overtaken most easily.
                store.append([Entry(f"{writer}-{batch}-{at}", "c", b"{}") for at in range(size)])

    def follow():
        while not done.is_set():
            seen.extend(position for position, _ in reader.scan(seen[-1] if seen else 0))

    with ThreadPoolExecutor(7) as pool:
        following = pool.submit(follow)
        try:
            [*pool.map(write, range(6))]
            wait_for(lambda: seen[-1:] == [reader.position()])
        finally:
            done.set()
        following.result()
    assert seen == [*range(1, 3 * 60 * 82 + 1)]


def test_two_hosts_take_turns_of_a_call_and_share_nothing_else(
    postgres, store_at, tmp_path, request
):
    url, hosts = postgres.new_database(), []
    for name in ("east", "west"):
        (tmp_path / name).mkdir()
        (path := tmp_path / name / "recovery.toml").write_text(config(url))
        hosts.append(Server(path))
        request.addfinalizer(hosts[-1].stop)
    for at in range(12):
        wait_for(lambda at=at: hosts[at % 2].decide("c", event_id=f"e{at}")["logged"])
    assert [d.features["nonu_in_a_row"] for d in logged(store_at(url), Decided)] == [*range(1, 13)]
    assert "12 decisions" in cli("export", "log.csv", cwd=tmp_path / "east")
    assert store_at(url).shelf.names()
    cli("erase", "c", cwd=tmp_path / "west")
    assert not store_at(url).shelf.names()
    assert not [path for path in tmp_path.glob("*/*") if path.is_dir() or ".db" in path.name]


def test_migration_through_every_store_keeps_everything(engine, postgres, start_redis, store_at):
    play(engine, 700, b_is_better)
    engine.erase("c0-5")
    night(engine)
    urls = [postgres.new_database(), start_redis().url, postgres.new_database(), "sqlite:///end.db"]
    source = engine.store
    for target in map(store_at, urls):
        migrate(source, target)
        assert target.page(0) == engine.store.page(0)
        assert target.get("version/00000001") == engine.store.get("version/00000001") is not None
        source = target
    (first := store_at(urls[0])).append([Entry("next", "c", b"{}")])
    assert first.position() == engine.store.position() + 1


def test_it_works_over_tls_and_refuses_a_stranger(start_postgres, open_engine, store_at, tmp_path):
    def certificate(name):
        files = tmp_path / f"{name}.crt", tmp_path / f"{name}.key"
        subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
        command = [program("openssl"), *request, "-out", files[0], "-keyout", files[1]]
        subprocess.run(command, check=True, capture_output=True)
        return files

    own, other = certificate("own"), certificate("other")
    verified = f"{start_postgres(tls=own).url}?sslmode=verify-full&sslrootcert="
    play(engine := open_engine(config(f"{verified}{own[0]}")), 40, b_is_better)
    assert night(engine).published and len(labelled_log(engine)) == 40
    with pytest.raises(StoreUnavailable, match="certificate verify failed"):
        store_at(f"{verified}{other[0]}").open()


def test_a_holder_that_lost_its_lock_writes_no_more(postgres, open_engine):
    engine = open_engine(config(url := postgres.new_database()))
    play(engine, 40, b_is_better)
    with engine.store.lock("job"):
        postgres.sql("UPDATE recovery_locks SET holder = 'another'", url.rpartition("/")[2])
        for write in (lambda: retrain(engine), lambda: engine.store.remove([1])):
            with pytest.raises(StoreRefused, match="took over"):
                write()
    assert engine.versions.numbers() == [] and len(logged(engine.store)) == 80


def test_an_unfit_server_is_refused_with_the_remedy(postgres, start_postgres, store_at):
    def refusal(url):
        with pytest.raises((StoreUnavailable, ConfigError)) as caught:
            store_at(url).open()
        assert PASSWORD not in str(caught.value)
        return str(caught.value)

    store_at(newer := postgres.new_database()).open()
    postgres.sql("UPDATE recovery_head SET format = 99", newer.rpartition("/")[2])
    assert "format 99" in refusal(newer)
    strict = postgres.new_database()
    isolation = "default_transaction_isolation = serializable"
    postgres.sql(f"ALTER DATABASE {strict.rpartition('/')[2]} SET {isolation}")
    assert "ALTER ROLE" in refusal(strict)
    assert "database's owner" in refusal(postgres.url_of("postgres"))
    assert "password authentication failed" in refusal(strict.replace(PASSWORD, PASSWORD + "x"))
    assert "Percent-encode" in refusal(strict.replace(PASSWORD, f"a@{PASSWORD}"))
    assert "Percent-encode" in refusal(strict.replace(PASSWORD, f"{PASSWORD}/b"))
    assert "only libpq's" in refusal(f"{strict}?scheme=x")
    assert "`fsync` off" in refusal(unsafe := start_postgres("fsync=off").url)
    assert store_at(f"{unsafe}?accept_data_loss=true").position() == 0


def test_the_table_of_partitions_may_be_dropped(postgres, open_engine):
    play(engine := open_engine(config(url := postgres.new_database())), 40, b_is_better)
    retrain(engine)
    postgres.sql("DROP TABLE recovery_shelf", url.rpartition("/")[2])
    assert night(open_engine(config(url))).labels.keys() == {"success", "failure"}


def test_checking_a_mistyped_schema_warns_and_creates_nothing(postgres, configure, tmp_path):
    configure(config((url := postgres.new_database()) + "?schema=shpo"))
    said = cli("check", cwd=tmp_path)
    assert f"There is none at postgresql://127.0.0.1:{postgres.port}/" in said
    assert PASSWORD not in said
    assert postgres.sql("SELECT to_regnamespace('shpo')", url.rpartition("/")[2]) == [(None,)]
