"""The app as a wheel installs it, outside the checkout, with its defaults."""

import os
import socket
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from alignment.demo import EXPERIMENT
from alignment.store.connection import experiments
from tests.support.app_server import AppServer

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A fresh process that runs the unpacked wheel, with no store named and no way to get a model."""
    folder = tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site-packages")
    env = {"PYTHONPATH": str(folder / "site-packages"), "HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
    server = AppServer(None, folder, env=env, command=(sys.executable, "-P", "-m", "alignment", "serve"))
    # MLflow copies the active store into the environment, where an earlier file's tests may have left it.
    named = ("MLFLOW_TRACKING_", "MLFLOW_EXPERIMENT_")
    server.env = {name: value for name, value in server.env.items() if not name.startswith(named)}
    with server:
        yield server


def test_a_deep_link_to_a_fresh_process_opens_the_demo_through_app_py(installed, page):
    hosts = set()
    page.on(
        "request",
        lambda request: hosts.add(request.url.split("/")[2]) if request.url.startswith("http") else None,
    )
    page.goto(f"{installed.address}/readiness")
    expect(page.get_by_text("Ready to align")).to_be_visible()
    expect(page.get_by_text("model-labelled").first).to_be_visible()
    expect(page.get_by_test_id("stSidebar")).to_contain_text("bike shop assistant")
    expect(page.get_by_role("button", name="Go to Align")).to_have_css("background-color", "rgb(11, 98, 173)")
    assert hosts == {f"127.0.0.1:{installed.port}"}


def test_a_model_that_cannot_be_fetched_is_explained(installed, page):
    page.goto(f"{installed.address}/align")
    expect(page.get_by_test_id("stAlert").first).to_contain_text("model")
    expect(page.get_by_test_id("stException")).to_have_count(0)


def test_a_bad_link_gets_a_plain_message(installed, page):
    page.goto(f"{installed.address}/readiness?judge=nonsense")
    expect(page.get_by_test_id("stAlert")).to_contain_text("no judge or labels called")
    expect(page.get_by_test_id("stException")).to_have_count(0)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux routes all of 127.0.0.0/8 by default.")
def test_it_listens_on_one_loopback_address(installed):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", installed.port), timeout=5)


def test_the_browser_is_told_to_load_no_remote_images(installed):
    assert "img-src 'self'" in requests.get(installed.address, timeout=30).headers["Content-Security-Policy"]


def test_the_demo_never_writes_into_a_named_store(installed, store, monkeypatch):
    from alignment.demo.seed import seed

    monkeypatch.setenv("SAMEPAGE_HOME", str(installed.folder))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", store.experiment_id)
    assert seed().uri != store.uri
    assert EXPERIMENT not in [found.name for found in experiments(store.uri)]


def test_nothing_heavy_loads_for_help_or_before_it_is_needed():
    script = """
import sys, alignment.cli
print(sorted({"mlflow", "streamlit", "pandas", "numpy"} & set(sys.modules)))
import alignment.api
print(sorted({"torch", "transformers", "sklearn", "streamlit", "dspy", "litellm"} & set(sys.modules)))
"""
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    assert (
        subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True).stdout
        == "[]\n[]\n"
    )


def test_requirements_follow_from_pyproject():
    listed = [
        line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")
    ]
    assert listed == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
