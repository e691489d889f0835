import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Tests run side by side.

from random import Random

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.harness.postgres import PgBouncer, PostgresServer, find
from benchmarks.harness.processes import RedisServer, Server
from recovery import Engine
from recovery.config.loading import load_config
from recovery.config.schema import RedisSection
from recovery.store.opening import open_store
from recovery.store.sqlite import SqliteStore
from tests.support import AB, program

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--slow", action="store_true", help="Also run real frameworks and long faults."
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture
def configure(tmp_path):
    def write(text=AB):
        (tmp_path / "recovery.toml").write_text(text)
        return tmp_path / "recovery.toml"

    return write


@pytest.fixture
def open_engine(configure, request):
    """Seeded and patient, so that a busy machine cannot change a result."""

    def open_(text=AB, **options):
        config = load_config(configure(text))
        quick = config.store == "sqlite:///recovery.db"
        store = SqliteStore(config.path.with_name("recovery.db"), durable=False) if quick else None
        engine = Engine(config, store, **{"rng": Random(0), "deadline": 30} | options)
        engine.refresh()
        request.addfinalizer(engine.close)
        return engine

    return open_


@pytest.fixture
def engine(open_engine):
    return open_engine()


@pytest.fixture
def store_at(tmp_path, request):
    def open_(url):
        request.addfinalizer((store := open_store(url, tmp_path, RedisSection())).close)
        return store

    return open_


@pytest.fixture
def serve(configure, request):
    def start(text=AB, workers=1):
        server = Server(configure(text), workers)
        request.addfinalizer(server.stop)
        return server

    return start


@pytest.fixture
def start_redis(tmp_path, request):
    def start(*settings, **options):
        program("redis-server")
        server = RedisServer(tmp_path, *settings, **options)
        request.addfinalizer(server.stop)
        return server

    return start


@pytest.fixture
def start_postgres(request):
    """Starts a server that a test may kill."""

    def start(*settings, **options):
        return _started(PostgresServer, request, *settings, **options)

    return start


@pytest.fixture(scope="session")
def postgres(request):
    """One server for all tests that only need a database of their own."""
    return _started(PostgresServer, request)


@pytest.fixture(scope="session")
def pgbouncer(request, postgres):
    return _started(PgBouncer, request, postgres)


def _started(kind, request, *arguments, **options):
    if not find(name := "pgbouncer" if kind is PgBouncer else "initdb"):
        pytest.skip(f"{name} is not installed")
    request.addfinalizer((server := kind(*arguments, **options)).remove)
    return server


@pytest.fixture(
    params=["sqlite", "redis", "postgres", pytest.param("pgbouncer", marks=pytest.mark.slow)]
)
def store_line(request, start_redis):
    """The config's `store` line, for each kind of store."""
    if request.param == "sqlite":
        return ""
    if request.param == "redis":
        return f'store = "{start_redis().url}"\n'
    database = request.getfixturevalue("postgres").new_database().rpartition("/")[2]
    return f'store = "{request.getfixturevalue(request.param).url_of(database)}"\n'
