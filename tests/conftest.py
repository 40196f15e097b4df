"""One test body runs through every interface and on every engine.

By default that is DuckDB. `--engine postgres` or `--engine spark` runs the tests that take `engine` or `run` there
instead, and `--needing` runs the ones with other needs. A server that can't start is a failure.
"""

import gc

import duckdb
import engines
import harness
import pytest

import survsql

NEEDS = {"browser": "Chromium", "recipes": "the peers' environment", "oldest": "sqlglot 30.17"}
INTERFACES = ("sql", "ibis", "numpy", "cli")


def pytest_addoption(parser):
    parser.addoption("--engine", default="duckdb", choices=list(engines.STARTERS))
    parser.addoption("--needing", choices=list(NEEDS))


def pytest_configure(config):
    gc.set_threshold(100_000)  # Compiling makes many small objects, and the default spends a fifth of the time on them.
    config.addinivalue_line("markers", "through(*interfaces): the interfaces that `run` stands for; all by default")
    config.addinivalue_line("markers", "on(*engines): the engines that the test is for; all by default")
    for name, need in NEEDS.items():
        config.addinivalue_line("markers", f"{name}: needs {need}")


def pytest_generate_tests(metafunc):
    if "interface" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("through")
        metafunc.parametrize("interface", marker.args if marker else INTERFACES)


def pytest_collection_modifyitems(config, items):
    engine = config.getoption("--engine")

    def is_wanted(item):
        if config.getoption("--needing") != next(filter(item.get_closest_marker, NEEDS), None):
            return False
        if (marker := item.get_closest_marker("on")) and engine not in marker.args:
            return False
        interface = item.callspec.params.get("interface", "ibis") if hasattr(item, "callspec") else "ibis"
        return engine == "duckdb" or ("engine" in item.fixturenames and interface in ("ibis", "to_sql"))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def engine(request):
    with engines.STARTERS[request.config.getoption("--engine")]() as started:
        yield started


@pytest.fixture(scope="session")
def macros():
    """A connection that has the macros."""
    with duckdb.connect() as con:
        survsql.install(con)
        yield con


@pytest.fixture
def run(interface, engine, request, tmp_path):
    """Score a `harness.Job`, and return its rows."""
    place = request.getfixturevalue("macros") if interface == "sql" else tmp_path if interface == "cli" else engine
    return lambda job: harness.RUNNERS[interface](job, place)
