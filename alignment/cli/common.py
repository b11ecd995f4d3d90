"""What all commands share: their group, the store's flags, `--json`, progress, and plain error messages."""

import functools
import gc
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from alignment.errors import explain

if TYPE_CHECKING:
    from tqdm import tqdm

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(dir_okay=False, path_type=Path)
DAY = click.DateTime(["%Y-%m-%d"])
VERDICTS_KEPT = "The verdicts paid for so far are kept. Run the same command again to go on."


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


@dataclass(frozen=True)
class Output:
    """A command's result. `data` is printed under `--json`, and `text` otherwise."""

    data: object
    text: str
    status: int = 0


class ProgressBars:
    """A `Progress` on stderr: a bar in a terminal, and a line every few seconds in a log."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if self._bar is None or self._bar.desc != stage:
            self.close()
            layout = "{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}]" if total else "{desc}"
            interval = 0.1 if sys.stderr.isatty() else 5
            self._bar = tqdm(desc=stage, total=total or None, bar_format=layout, mininterval=interval)
        self._bar.total = total or None
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator for several options, which `--help` lists in this order."""
    return lambda function: functools.reduce(lambda inner, each: each(inner), reversed(decorators), function)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
store_options = together(
    click.option(
        "--tracking-uri", "uri", metavar="URI", help="Default: MLFLOW_TRACKING_URI, else the embedded store."
    ),
    click.option("--experiment", metavar="NAME", help="Default: MLFLOW_EXPERIMENT_NAME."),
    click.option("--experiment-id", metavar="ID", help="Default: MLFLOW_EXPERIMENT_ID."),
)


def with_store(*, create: bool = False, resume: str = "") -> Decorator:
    """Turn `function(store, progress, **options) -> Output` into a command's body.

    `create` makes the experiment if it is missing, and keeps it unless the command is refused.
    `resume` is said after Ctrl-C: what is kept, and how to go on.
    """

    def decorate(function: Callable[..., Output]) -> Callable[..., None]:
        @store_options
        @json_option
        @functools.wraps(function)
        def run(as_json: bool, **options: Any) -> None:
            where = [options.pop(name) for name in ("uri", "experiment", "experiment_id")]
            if click.get_current_context().invoked_subcommand:  # A group runs only when it is called alone.
                if any(where) or as_json:
                    raise click.UsageError("Put the options after the subcommand.")
                return

            from alignment.store.connection import connect
            from alignment.store.provisional_experiment import found_or_made

            with (
                plain_errors(resume),
                closing(ProgressBars()) as progress,
                found_or_made(*where) if create else nullcontext(connect(*where)) as store,
            ):
                output = function(store, progress, **options)
            show(output, as_json)

        return run

    return decorate


def cap_options(function: Callable[..., Output]) -> Callable[..., Output]:
    """Add the flags of a cap, and give the function `cap`. Put it below `with_store`."""

    @click.option("--max-calls", type=int, metavar="N", help="Stop after this many model calls.")
    @click.option("--max-tokens", type=int, metavar="N", help="Stop after this many tokens.")
    @click.option("--max-dollars", type=float, metavar="X", help="Stop at this cost, by list prices.")
    @functools.wraps(function)
    def run(*given: Any, **options: Any) -> Output:
        from alignment.judges.usage import Cap

        cap = Cap(*(options.pop(f"max_{unit}") for unit in ("calls", "tokens", "dollars")))
        return function(*given, cap=cap, **options)

    return run


def fields_of(result: object, *names: str) -> dict[str, Any]:
    """Return these attributes of a result by name, for its `Output`."""
    return {name: getattr(result, name) for name in names}


def show(output: Output, as_json: bool) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(output.data), allow_nan=False) if as_json else output.text)
    if output.status:  # A job that runs the command in its own process may take any exit for a failure.
        sys.exit(output.status)


@contextmanager
def plain_errors(resume: str = "") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if not resume:
            raise
        click.echo(f"\nStopped. {resume}", err=True)
        sys.exit(1)
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        raise click.ClickException(message) from error
