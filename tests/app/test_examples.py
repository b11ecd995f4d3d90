"""Each page's examples run in order, as for a reader who began with docs/examples.md.

A block that follows "Save this as `NAME`:" becomes that file. Any other `sh` or `python` block runs, unless
the lists below name it. The model is scripted, and nothing but its server can be reached.
"""

import csv
import importlib.util
import json
import os
import runpy
import shlex
import shutil
import socket
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from functools import cache
from pathlib import Path
from unittest import mock

import click
import mlflow
import pytest
import yaml
from click.testing import CliRunner
from pydantic_core import to_jsonable_python

import alignment
from alignment.aligning.alignments import alignment_records
from alignment.cli import common, main
from alignment.evaluation.own_scorers import launch_scorers
from alignment.store import traces
from alignment.user_app.apps import launch_apps, open_app
from tests.support import faults, scenario
from tests.support.manual import PAGES, ROOT, blocks_of, code_in, documented, text_of
from tests.support.model_server import ModelServer, verdict

pytestmark = pytest.mark.slow

# Commands that begin like this are only parsed.
NOT_RUN = (
    *("pip install", "python3 -m venv", "sudo apt-get"),  # They install.
    *("initdb", "pg_ctl", "mlflow server", "samepage demo"),  # Servers, which have tests of their own.
    "python -m benchmarks.",  # They take minutes.
    "databricks ",  # It needs a live workspace.
)
# So is all of a block that names one of these stores.
OTHER_STORES = ("databricks://YOUR_PROFILE", "http://localhost:5000")

CHECKED_FURTHER = ("examples.md", "commands.md", "python.md", "databricks.md")
READERS = {"json": json.loads, "toml": tomllib.loads, "yaml": yaml.safe_load}
EXAMPLES = ROOT / "docs" / "examples"


@cache
def labelled_rows():
    return list(csv.DictReader((EXAMPLES / "labels.csv").read_text(encoding="utf-8").splitlines()))


def scripted(request):
    """A judge that catches every third failure in labels.csv, and all of them once it has learned."""
    if scenario.asks_for_guidelines(request):
        return verdict([f"{scenario.RULE} [1]"])
    if "guideline_text" in request.user:  # MemAlign's request.
        return json.dumps({"guidelines": [{"guideline_text": scenario.RULE, "source_trace_ids": [0]}]})
    if not faults.is_verdict(request):
        return faults.scripted(request)
    column = "grounded" if "passages" in request.system else "resolved"
    failures = [row["reply"] for row in labelled_rows() if row[column] == "no"]
    caught = failures if scenario.RULE in request.system else failures[::3]
    spellings = [each for reply in caught for each in (reply, json.dumps(reply), repr(reply))]
    return verdict("no" if any(each in request.user for each in spellings) else "yes")


def commands_of(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def parse(group, arguments):
    """Check the arguments with the program's own parser, and run nothing."""
    with mock.patch.dict(os.environ):
        while arguments and arguments[0] in getattr(group, "commands", {}):
            group, arguments = group.commands[arguments[0]], arguments[1:]
        assert not (isinstance(group, click.Group) and arguments and not arguments[0].startswith("-"))
        group.make_context(group.name, list(arguments))


def parse_line(words):
    for part in shlex.join(words).split(" '&&' "):
        program, *arguments = shlex.split(part.removeprefix(".venv/bin/"))
        if program == "samepage":
            parse(main, arguments)
        elif program == "mlflow":
            parse(importlib.import_module("mlflow.cli").cli, arguments)
        elif program == "python":
            assert importlib.util.find_spec(arguments[1]), part


class Reader:
    """Someone at a terminal, in a copy of the examples' folder."""

    def __init__(self):
        self.names, self.printed = {}, ""

    def follow(self, page_text):
        blocks = blocks_of(page_text)
        for block in blocks:
            assert block.language in ("sh", "python", "csv", "text", *READERS), block
            READERS.get(block.language, str)(block.text)
            if block.file:
                Path(block.file).write_text(block.text, encoding="utf-8")
        for block in blocks:
            if block.language == "python" and not block.file:
                self.names |= self.placeholders(block.text)
                exec(block.text, self.names)
            elif block.language == "sh":
                self.shell(block)

    def shell(self, block):
        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
        for words in commands_of(block):
            if " ".join(words).startswith(NOT_RUN) or any(store in block.text for store in OTHER_STORES):
                parse_line(words)
            elif words[0] == "export":
                os.environ.update(word.split("=", 1) for word in words[1:])
            else:
                assert words[0] == "samepage", f"Only `samepage` and `export` can be run: {words}"
                known = self.placeholders(" ".join(words))
                self.samepage(*(known.get(word, word) for word in words[1:]))

    def samepage(self, *arguments):
        with (
            mock.patch.dict(os.environ),  # Flags set variables, which would end with a real process.
            mock.patch("alignment.cli.serve._launch", load_what_is_served),
            mock.patch("alignment.cli.monitoring.sleep", side_effect=KeyboardInterrupt),
            mock.patch("alignment.cli.common.show", show_if_documented),
        ):
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"samepage {shlex.join(arguments)}\n{result.output}"
        self.printed += result.stdout

    def placeholders(self, text):
        found = {}
        if "TRACE_ID" in text:
            found["TRACE_ID"] = next(traces.search(alignment.connect(), page_size=1)).info.trace_id
        if "RUN_ID" in text:
            if not alignment_records(alignment.connect(), "grounded"):
                self.samepage("align", "grounded")
            found["RUN_ID"] = alignment_records(alignment.connect(), "grounded")[0].run_id
        return found


def show_if_documented(output, as_json, show=common.show):
    """Each field that `--json` would print is in the reference."""
    command = click.get_current_context().command_path.partition(" ")[2]
    assert set(to_jsonable_python(output.data)) - {"forecast"} <= code_in(documented(command)), command
    show(output, as_json)


def load_what_is_served(*_):
    """`serve` runs up to where Streamlit would take over."""
    for name in launch_apps():
        open_app(name)
    launch_scorers()


def sit_down(patch, folder, model):
    """Work in `folder`, with its own embedded store, and with `model` as the only host there is."""
    connect, look_up = socket.socket.connect, socket.getaddrinfo

    def only_the_model(call, address, *arguments, **options):
        assert address == model.server_address, f"An example tried to reach {address}."
        return call(*arguments, **options)

    patch.setattr(socket.socket, "connect", lambda own, to: only_the_model(connect, to, own, to))
    patch.setattr(socket, "getaddrinfo", lambda *a, **k: only_the_model(look_up, a[:2], *a, **k))
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    patch.chdir(folder)
    patch.setattr(sys, "path", [str(folder), *sys.path])
    patch.setenv("SAMEPAGE_HOME", str(folder))
    patch.setenv("OPENAI_API_BASE", model.address)
    patch.setenv("OPENAI_API_KEY", model.key)
    model.answer = scripted


@pytest.fixture(scope="module")
def beginning(tmp_path_factory):
    """The store as docs/examples.md leaves it."""
    folder = tmp_path_factory.mktemp("examples")
    with mock.patch.dict(os.environ), pytest.MonkeyPatch.context() as patch, ModelServer() as model:
        sit_down(patch, folder, model)
        Reader().follow(text_of("examples.md"))
        experiment = os.environ["MLFLOW_EXPERIMENT_NAME"]
        mlflow.set_tracking_uri(None)
    return folder / "mlflow.db", experiment


@pytest.fixture
def reader(beginning, model, tmp_path, monkeypatch):
    database, experiment = beginning
    with closing(sqlite3.connect(database)) as old, closing(sqlite3.connect(tmp_path / "mlflow.db")) as new:
        old.backup(new)
    sit_down(monkeypatch, tmp_path, model)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", experiment)
    return Reader()


@pytest.mark.parametrize(
    "path",
    [
        page
        for page in PAGES
        if page.name not in CHECKED_FURTHER and "```" in page.read_text(encoding="utf-8")
    ],
    ids=lambda page: page.name,
)
def test_a_page(path, reader):
    reader.follow(path.read_text(encoding="utf-8"))


def test_the_loop_in_commands(reader):
    reader.follow(text_of("commands.md"))
    assert '"finding": "better"' in reader.printed
    assert "Adopted as version 2." in reader.printed
    assert "agrees with the model-labelled answers" in reader.printed


def test_the_loop_in_python(reader):
    reader.follow(text_of("python.md"))
    assert alignment.find_judge(reader.names["store"], "resolved").live.number == 2
    assert "better" in Path("report.html").read_text(encoding="utf-8")
    assert list(reader.names["result"].result_df["resolved/value"]) == ["yes"]


def test_the_databricks_job_on_a_local_store(reader, monkeypatch, capsys):
    reader.follow(text_of("databricks.md"))
    [task] = json.loads(Path("job.json").read_bytes())["tasks"]
    parameters = task["spark_python_task"]["parameters"]
    parse(main, parameters)
    monkeypatch.setattr(sys, "argv", ["job", *parameters[: parameters.index("--tracking-uri")]])
    runpy.run_path("samepage_job.py")
    assert "80 scored" in capsys.readouterr().out


@pytest.mark.parametrize(
    "example",
    [
        "sh\nsamepage readiness nobody",
        "sh\nsamepage demo --colour",
        "sh\nsamepage judges mend --tracking-uri http://localhost:5000",
        "sh\nsamepage serve --host 0.0.0.0",
        "sh\nsamepage serve --app my_app.py:missing",
        "sh\nmake labels",
        "python\nimport alignment\nalignment.connect(experiment='missing')",
    ],
)
def test_a_wrong_example_is_caught(example, reader):
    with pytest.raises((AssertionError, click.UsageError, alignment.SamepageError)):
        reader.follow(f"Run this:\n\n```{example}\n```\n")
