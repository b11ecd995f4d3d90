"""Time to build the trace view's HTML, against passing the same text through markdown-it-py."""

import argparse
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from markdown_it import MarkdownIt

from alignment.domain.case import Case, Part, Step
from alignment.domain.reader import plain_text
from alignment.ui.trace_view import trace_html
from benchmarks.tasks import add_tasks_option, load_task


def _milliseconds_each(render: Callable[[Any], str], items: Sequence[Any]) -> float:
    start = time.process_time()
    for item in items:
        render(item)
    return (time.process_time() - start) * 1000 / len(items)


def _view_time(cases: Sequence[Case], reads: Collection[Part]) -> float:
    return _milliseconds_each(partial(trace_html, reads=reads), cases)


def _all_text(case: Case) -> str:
    parts = [case.inputs, case.outputs, case.expectations, *(passage.text for passage in case.passages or ())]
    return "\n\n".join(map(plain_text, parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_tasks_option(parser)
    tasks = parser.parse_args().tasks
    trace_html(Case("warm-up", "*a*"), ())
    for folder in sorted(tasks.iterdir()):
        task = load_task(tasks, folder.name)
        cases = [row.case for row in task.rows]
        view = _view_time(cases, task.reads)
        markdown = _milliseconds_each(MarkdownIt().render, [_all_text(case) for case in cases])
        print(f"{task.name}: {len(cases)} traces, {view:.2f} ms each, {view / markdown:.2f}x Markdown's time")
    chat = {"messages": [{"role": "user", "content": "some words " * 30}] * 6}
    for count in (200, 2000):
        case = Case("long", steps=(Step("model", "LLM", 1, chat, chat),) * count)
        print(f"{count} steps: {_view_time([case], {Part.TRACE}):.0f} ms")


if __name__ == "__main__":
    main()
