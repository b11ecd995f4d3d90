"""What all commands share: the store's flags, `--json`, progress, and failing with one plain message."""

import functools
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from alignment.errors import explain

if TYPE_CHECKING:
    from tqdm import tqdm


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


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def store_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--experiment-id", metavar="ID", help="Default: MLFLOW_EXPERIMENT_ID."),
        click.option("--experiment", metavar="NAME", help="Default: MLFLOW_EXPERIMENT_NAME."),
        click.option(
            "--tracking-uri", metavar="URI", help="Default: MLFLOW_TRACKING_URI, else the embedded store."
        ),
    ):
        function = option(function)
    return function


def with_store(*, create: bool = False) -> Callable[[Callable[..., Output]], Callable[..., None]]:
    """Turn `function(store, progress, **options) -> Output` into a command's body.

    `create` makes the experiment if it is missing, and keeps it unless the command is refused.
    """

    def decorate(function: Callable[..., Output]) -> Callable[..., None]:
        @store_options
        @json_option
        @functools.wraps(function)
        def run(
            tracking_uri: str | None,
            experiment: str | None,
            experiment_id: str | None,
            as_json: bool,
            **options: Any,
        ) -> None:
            if click.get_current_context().invoked_subcommand:  # A group runs only when it is called alone.
                if tracking_uri or experiment or experiment_id or as_json:
                    raise click.UsageError("Put the options after the subcommand.")
                return

            from alignment.store.connection import connect
            from alignment.store.provisional import found_or_made

            where = tracking_uri, experiment, experiment_id
            with (
                plain_errors(),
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


def show(output: Output, as_json: bool) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(output.data), allow_nan=False) if as_json else output.text)
    if output.status:  # A job that runs the command in its own process may take any exit for a failure.
        sys.exit(output.status)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        raise click.ClickException(message) from error
