"""Changing a judge's model, scale or rubric, and restoring a version. Each goes live at once."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from alignment.domain.question import Question
from alignment.domain.scale import Scale
from alignment.domain.taught_traces import Taught
from alignment.errors import SamepageError
from alignment.judges.cautions import cautions, models_in
from alignment.judges.convert import scale_of, value_type_of
from alignment.judges.definition import Definition
from alignment.judges.models import address_of, with_model
from alignment.judges.parameters import sampling_of, with_parameters
from alignment.judges.rubric import with_rubric
from alignment.judging.judges import (
    FreeText,
    JudgeOrName,
    JudgeState,
    check_runnable,
    checked_question,
    find_judge,
    implied_question,
    live_version,
    name_of,
    suits,
)
from alignment.judging.lineage import record_taught, taught_to
from alignment.monitoring.settings import follow_version
from alignment.store import registry, runs
from alignment.store.cache import cached
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.locks import work_lock
from alignment.store.questions import save_question, saved_questions
from alignment.store.registry import Version
from alignment.store.traces import search

_NEWEST_TRACES = 20
_EARLIER_QUESTION = "earlier_question"  # The question as it stood when a new version brought another.


def model_cautions(store: Store, definition: Definition, *, was_named: bool = False) -> list[str]:
    """Return the warnings about a judge's model, such as that the app's newest traces use it too."""

    def load() -> set[str]:
        newest = islice(search(store, spans=True, page_size=_NEWEST_TRACES), _NEWEST_TRACES)
        return models_in(map(case_of, newest))

    return cautions(definition.model, cached(store, "app models", load), was_named=was_named)


def last_model(store: Store) -> Definition | None:
    """Return the judge that was registered last, of those on a model other than the embedded one."""
    remote = (
        v
        for v in registry.live_versions(store).values()
        if v.definition.model and not v.definition.is_embedded
    )
    newest = max(remote, key=lambda version: version.time_ms, default=None)
    return newest.definition if newest else None


def change_model(
    store: Store,
    name: JudgeOrName,
    model: str,
    address: str | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
) -> Version:
    """Put the judge on another model, or give it other sampling parameters, as a new live version."""
    store = store.fresh()
    with work_lock(store):
        judge = find_judge(store, name)
        old, new = judge.require_live().definition, on_new_model(judge, model, address, parameters)
        is_unlearned = old.has_learned and not new.has_learned
        return register_with_past(store, new, Taught() if is_unlearned else taught_to(store, old))


def on_new_model(
    judge: JudgeState, model: str, address: str | None, parameters: Mapping[str, Any] | None
) -> Definition:
    """Return what `change_model` would register.

    Learned text stays. Parameters and a head fit only the model that they were chosen for, and go with it.
    """
    old = judge.require_live().definition
    if old.native:
        raise SamepageError(f"'{old.name}' holds a memory or code of its own, so change its model in MLflow.")
    new = with_model(old, model, address)
    is_same_model = (new.model, address_of(new)) == (old.model, address_of(old))
    new = with_parameters(old if is_same_model else new, parameters)
    if is_same_model and sampling_of(new) == sampling_of(old):
        raise SamepageError(f"'{old.name}' is on that model already.")
    check_runnable(new, judge.scale)
    return new


def takes_a_scale(definition: Definition) -> bool:
    """Return whether its value type leaves the answers open: text, or any number."""
    return not definition.native and scale_of(definition) is None


def give_scale(store: Store, name: JudgeOrName, scale: Scale, question: str = "") -> Version:
    """Hold the judge and its raters to these answers. Labels on the scale still count."""
    store, name = store.fresh(), name_of(name)
    with work_lock(store):
        old = live_version(store, name).definition
        if not takes_a_scale(old):
            raise SamepageError(f"'{name}' has its answers already. For others, create a new judge.")
        asked = saved_questions(store).get(name) or implied_question(name, scale, old)
        asked = checked_question(replace(asked, text=question.strip() or asked.text, scale=scale))
        new = replace(old, value_type=value_type_of(scale), aggregations=old.aggregations or None)
        return register_with_past(store, new, taught_to(store, old), asked)


def give_rubric(store: Store, name: JudgeOrName) -> Version:
    """Register the judge with the experts' question and guidance, unmeasured."""
    store = store.fresh()
    with work_lock(store):
        judge = find_judge(store, name)
        old = judge.require_live().definition
        if old.native or (old.is_embedded and old.has_learned):
            raise SamepageError(
                f"What '{old.name}' has learned fits only its present prompt. Label traces first."
            )
        return register_with_past(store, with_rubric(old, judge.question), taught_to(store, old))


def find_version(store: Store, name: JudgeOrName, number: int) -> Version:
    name = live_version(store, name).definition.name
    versions = {version.number: version for version in registry.versions(store, name)}
    if number not in versions:
        raise SamepageError(f"'{name}' has no version {number}. It has: {', '.join(map(str, versions))}.")
    return versions[number]


def restore_version(store: Store, name: JudgeOrName, version: int) -> Version:
    """Register an earlier version again, with its question, unless it is live. Its verdicts still count."""
    store = store.fresh()
    with work_lock(store):
        earlier = find_version(store, name, version)
        return register_with_past(store, earlier.definition, Taught(), _question_of(store, earlier))


def register_with_past(
    store: Store, definition: Definition, taught: Taught, question: Question | None = None
) -> Version:
    """Register it unless it is live already, within a `work_lock`.

    It is never measured on what `taught` covers.

    A `question` replaces the judge's, which is kept for whoever restores an earlier version.
    """
    name = definition.name
    record_taught(store, definition, taught)
    live = registry.live_versions(store).get(name)
    if live is None or not is_same_version(live.definition, definition):
        if live and question:
            _keep_question(store, live, question)
        live = registry.register(store, definition)
    if question:
        save_question(store, question)
    follow_version(store, name)
    return live


def is_same_version(one: Definition, other: Definition) -> bool:
    """Return whether the two are alike, even in the aggregations, which the digest leaves out."""
    return one.digest == other.digest and other.aggregations in (None, one.aggregations)


def _keep_question(store: Store, live: Version, new: Question) -> None:
    name = live.definition.name
    with suppress(FreeText):  # Then raters were asked nothing.
        if (old := find_judge(store, name).question) != replace(new, version=old.version):
            tags = {"version": str(live.number), "original": live.definition.digest}
            runs.save(store, _EARLIER_QUESTION, name, f"Question of {name}, version {live.number}", old, tags)


def _question_of(store: Store, version: Version) -> Question | None:
    """Return the question that the version had, or None where today's is that one and suits it."""
    definition = version.definition
    versions = registry.versions(store, definition.name)
    since = {(str(each.number), each.definition.digest) for each in versions if each.number >= version.number}
    for record in reversed(runs.find(store, _EARLIER_QUESTION, definition.name)):
        if record.is_finished and (record.tags["version"], record.tags["original"]) in since:
            return runs.read(store, record, f"{_EARLIER_QUESTION}.json", Question)
    saved, scale = saved_questions(store).get(definition.name), scale_of(definition)
    if saved and scale and not suits(saved, definition):
        return implied_question(definition.name, scale, definition)
    return None
