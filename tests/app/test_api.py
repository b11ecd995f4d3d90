"""What holds for the whole Python API: judges by name or object, short results, caps, and closing a store."""

import dataclasses
import gc
import inspect
import threading
import typing
import weakref
from collections.abc import Collection

import alignment
from alignment import api
from alignment.judging.judges import JudgeState
from tests.support import scenario
from tests.support.scenario import JUDGE

PUBLIC = {name: getattr(api, name) for name in api.__all__}
CALLS = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each)}
# In these `name` is that of a dataset, a session, a comparison or a run, or of a judge that is yet to be.
NAMES_NO_JUDGE = ("_dataset", "_session", "_pairs", "win_rate", "hand_over", "evaluate", "draft_", "import_")
SPENDING = """agreement align check_monitor edit_prompt evaluate learning_curve measure_noise score settle
try_edit try_judge try_several""".split()  # noqa: SIM905


def types_in(annotation):
    """The annotation's own class, and those of the unions and containers in it."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    return {origin or annotation}.union(*(types_in(part) for part in parts if not isinstance(part, list)))


def test_every_call_that_takes_a_judge_takes_its_name_too():
    narrow, checked = [], 0
    for call, function in CALLS.items():
        for name, parameter in inspect.signature(function).parameters.items():
            types = types_in(parameter.annotation)
            is_named = name == "name" and not any(word in call for word in NAMES_NO_JUDGE)
            if is_named or name in ("judge", "judges") or (JudgeState in types and name != "draft"):
                checked += 1
                narrow += [] if {JudgeState, str} <= types else [f"{call}({name})"]
    assert narrow == [] and checked > 35


def test_every_call_that_can_spend_takes_a_cap():
    assert [call for call in SPENDING if "cap" not in inspect.signature(CALLS[call]).parameters] == []


def grows_with_the_data(kind):
    """Whether it prints a collection of records. A class that writes its own `repr` is taken at its word."""
    if not dataclasses.is_dataclass(kind) or not hasattr(kind.__repr__, "__wrapped__"):
        return False
    for field in (each for each in dataclasses.fields(kind) if each.repr):
        types = {each for each in types_in(field.type) if isinstance(each, type)}
        is_many = any(issubclass(each, Collection) and not issubclass(each, str) for each in types)
        if any(grows_with_the_data(each) or (is_many and dataclasses.is_dataclass(each)) for each in types):
            return True
    return False


def test_no_result_prints_all_of_its_records():
    assert [name for name, each in PUBLIC.items() if grows_with_the_data(each)] == []


def test_results_print_in_a_few_lines_and_closing_a_store_frees_it(store, model):
    others = set(threading.enumerate())
    trace_ids = scenario.set_up(store, model, 12, guidance="Be fair. " * 100)
    judge = alignment.find_judge(store, JUDGE)
    results = [
        judge,
        judge.live,
        alignment.save_label(store, JUDGE, trace_ids[0], "rater_2", "yes"),
        alignment.try_judge(store, judge),
        *(call(store, judge) for call in (alignment.score, alignment.readiness, alignment.agreement)),
        *(call(store, judge) for call in (alignment.read_prompt, alignment.export_judge)),
        *(call(store) for call in (alignment.standings, alignment.news, alignment.weekly_note)),
    ]
    assert [type(each).__name__ for each in results if len(repr(each)) > 500] == []

    alignment.standings(dataclasses.replace(store, max_age=5))  # As a screen reads, in the background.
    state = weakref.ref(store.state)
    store.close()
    gc.collect()
    assert [t.name for t in set(threading.enumerate()) - others if t.name.startswith("samepage-")] == []
    assert state() is None
    assert alignment.readiness(store, JUDGE).counts == results[5].counts
