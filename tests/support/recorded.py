"""Traces from real libraries' autologging, as the scripts in `tests/fixtures` recorded them."""

import json
from pathlib import Path

from mlflow.entities import Trace

from alignment.store.cases import case_of


def _traces(file):
    found = json.loads((Path(__file__).parents[1] / "fixtures" / file).read_text(encoding="utf-8"))
    return {name: Trace.from_dict(trace) for name, trace in found.items()}


TRACES, FRAMEWORKS = _traces("traces.json"), _traces("frameworks.json")
RECORDED = {name: case_of(trace) for name, trace in TRACES.items()}
ANSWERED = [name for name in RECORDED if name != "failure"]
QUESTION = "Can I take ibuprofen with warfarin?"
ANSWER = "**Avoid it.** Together they can cause bleeding.\n\n1. Use paracetamol.\n2. Ask your clinic."
