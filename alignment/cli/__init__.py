"""The `samepage` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import os
import pkgutil
from importlib import import_module

import click


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="samepage")
def main() -> None:
    """Label traces, align MLflow judges with your experts, and measure how well they agree."""
    # Loading MLflow makes a million objects that live to the end. At Python's defaults, searching them for
    # garbage again and again takes a third of a short command's time.
    gc.set_threshold(100_000)
    # MLflow's own default keeps trying a dead server for four minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    # Through a server, MLflow prints a link to each run on stdout, where it would spoil `--json`.
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    for command in getattr(import_module(module.name), "COMMANDS", ()):
        main.add_command(command)
