"""Tests get a scratch data folder, no real keys and, on request, a real store, model server and browser."""

import gc
import json
import os
import sqlite3
import uuid
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from sqlalchemy import Engine, event

import alignment  # noqa: F401  Turns telemetry off before MLflow loads.
from tests.support.app_server import AppServer
from tests.support.browsers import NO_ANIMATION, launch_browser
from tests.support.model_server import ModelServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

_OUTSIDE_SETTINGS = (
    "MLFLOW_TRACKING_",
    "MLFLOW_EXPERIMENT_",
    "OPENAI_",
    "ANTHROPIC_",
    "DATABRICKS_",
    "SAMEPAGE_",
)


def pytest_configure(config):
    gc.set_threshold(100_000)  # As the commands do: MLflow's million objects live to the end.
    config.addinivalue_line("markers", "slow: left out of `-m quick`, though it takes no `store` or `page`")
    config.addinivalue_line(
        "markers", "quick: set on each test that needs no store or browser and is not slow"
    )
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the quick tests, and put the long files first, so that the workers finish together."""
    cost = Counter()
    for item in items:
        if "browser" in item.fixturenames:
            cost[item.path] += 10
        elif {"store_uri", "workspace_server"} & {*item.fixturenames} or item.get_closest_marker("slow"):
            cost[item.path] += 1
        else:
            item.add_marker("quick")
    items.sort(key=lambda item: -cost[item.path])


def pytest_collection_finish():
    gc.freeze()


@event.listens_for(Engine, "connect")
def do_not_wait_for_the_disk(connection, _):
    """A commit still outlives a killed process. No test cuts the power."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous=OFF")


@pytest.fixture(scope="session", autouse=True)
def no_outside_settings(tmp_path_factory):
    for name in [
        name for name in os.environ if name.startswith(_OUTSIDE_SETTINGS) and name != "SAMEPAGE_BROWSER"
    ]:
        del os.environ[name]
    os.environ["SAMEPAGE_HOME"] = str(tmp_path_factory.mktemp("home"))


def _restoring_environment():
    """MLflow copies its settings into the environment, where the next test would find them."""
    before = dict(os.environ)
    yield
    import mlflow

    if mlflow.is_tracking_uri_set():
        mlflow.set_tracking_uri(None)
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(autouse=True)
def restored_environment(no_outside_settings):
    yield from _restoring_environment()


@pytest.fixture(scope="module", autouse=True)
def environment_restored_after_file(no_outside_settings):
    """A file's own fixtures run before `restored_environment` takes its copy."""
    yield from _restoring_environment()


@pytest.fixture(scope="session")
def store_uri(tmp_path_factory, no_outside_settings):
    """One SQLite store for the session, because making one takes seconds."""
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    database = sqlite3.connect(path)
    database.execute("PRAGMA journal_mode=WAL")
    database.close()
    return f"sqlite:///{path}"


@pytest.fixture
def store(store_uri):
    """An empty experiment."""
    from alignment.store.connection import connect

    return connect(store_uri, f"test-{uuid.uuid4().hex[:8]}", create=True)


@pytest.fixture
def model(monkeypatch):
    """A scripted model on loopback, which `openai:/` judges reach. Set `model.answer` to script it."""
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_API_BASE", server.address)
        monkeypatch.setenv("OPENAI_API_KEY", server.key)
        yield server


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("The public tasks are not beside this checkout.")
    return folder


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = launch_browser(playwright)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1400, "height": 1000})
    context.set_default_timeout(60_000)
    context.add_init_script(NO_ANIMATION)
    yield context.new_page()
    context.close()


@pytest.fixture(scope="session")
def app(store_uri, tmp_path_factory):
    """One running app on the session's store. `app.url(store, "label", judge="x")` opens a screen."""
    with ModelServer() as model:
        keys = {"OPENAI_API_BASE": model.address, "OPENAI_API_KEY": model.key}
        with AppServer(store_uri, tmp_path_factory.mktemp("app"), env=keys) as server:
            server.model = model
            yield server


@pytest.fixture
def samepage(store):
    """Run a command with `--json`. It gives the object, or the message where `status` is a failure."""
    from click.testing import CliRunner

    from alignment.cli import main

    def run(*arguments, status=0):
        env = {"MLFLOW_TRACKING_URI": store.uri, "MLFLOW_EXPERIMENT_NAME": store.experiment_name}
        result = CliRunner().invoke(main, [*map(str, arguments), "--json"], env=env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else json.loads(result.stdout)

    return run
