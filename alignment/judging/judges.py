"""Finding judges with their questions and labels, and creating them."""

import difflib
import re
import unicodedata
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from alignment.domain.after_unblinding import first_unblinding
from alignment.domain.case import EACH, Part
from alignment.domain.evidence import Evidence, gather
from alignment.domain.label import is_human_feedback
from alignment.domain.open_question import OPEN_QUESTION
from alignment.domain.pairs import PAIR_QUESTION
from alignment.domain.question import Question
from alignment.domain.scale import MAX_INFERRED_GRADES, Kind, Scale
from alignment.domain.verdict import verdict_assessments
from alignment.errors import SamepageError
from alignment.judges.builtin_as_prompt import guidance_of
from alignment.judges.builtins import BUILTINS, PASSAGE_RELEVANCE, builtin_of
from alignment.judges.convert import builtin_definition, scale_of, value_type_of
from alignment.judges.definition import (
    EMBEDDED_MODEL,
    GUIDANCE,
    LEARNED_HEADING,
    Definition,
    as_plain_text,
    instructions_for,
)
from alignment.judges.models import choose_model, describe_model, require_model
from alignment.judges.parameters import with_parameters
from alignment.judges.parameters_sent import require_sendable
from alignment.store import index, registry
from alignment.store.connection import Store
from alignment.store.imports import imported_names
from alignment.store.judged_units import judged_units
from alignment.store.locks import work_lock
from alignment.store.questions import save_question, saved_questions, schema_question
from alignment.store.registry import Version

DEFAULT_READS = frozenset({Part.REQUEST, Part.REPLY})
MAX_QUESTION_CHARS = 1000
MAX_GUIDANCE_CHARS = 20_000
_NAME = re.compile(r"\w[\w -]{0,99}")
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # Persian and Sinhala spell words with them.
_RANGE = re.compile(
    r"(?<![\w.-])(\d+)(?:\.0)?(?: ?\([^()]{0,80}\))? ?(?:to|and|-|–) ?(\d+)(?:\.0)?(?!\w|[.-]\d)"
)
_OF_A_TRACE = frozenset({*DEFAULT_READS, Part.PASSAGES, Part.EXPECTATIONS, Part.TOOLS, Part.TRACE})


class FreeText(SamepageError):
    """The judge, or the labels under its name, have no scale."""


@dataclass(frozen=True)
class JudgeState:
    """A judge as it stands. `live` is None where there are labels or verdicts but nothing is registered."""

    question: Question
    live: Version | None
    why_skipped: str = ""  # Where the name is that of a scorer which Samepage leaves alone.

    def __repr__(self) -> str:
        live = self.live
        version = f"version {live.number} on {describe_model(live.definition)}" if live else "not registered"
        return f"<Judge {self.name!r}, {version}: {self.question.text!r:.200}>"

    @property
    def name(self) -> str:
        return self.question.judge

    @property
    def scale(self) -> Scale:
        return self.question.scale

    @property
    def reads(self) -> frozenset[Part]:
        return self.live.definition.reads if self.live else DEFAULT_READS

    def require_live(self) -> Version:
        if self.why_skipped:
            raise SamepageError(f"Samepage cannot run '{self.name}'. {self.why_skipped}")
        if self.live is None:
            raise SamepageError(
                f"'{self.name}' has no registered judge to run. Create it on the Judges screen, "
                "or with `samepage judges create`."
            )
        return self.live


JudgeOrName = JudgeState | str

NO_JUDGE = JudgeState(OPEN_QUESTION, None)  # Stands in for a judge wherever the open question is asked.
PAIR_JUDGE = JudgeState(PAIR_QUESTION, None)  # And wherever experts choose between two replies.
STAND_INS = {each.name: each for each in (NO_JUDGE, PAIR_JUDGE)}


def name_of(judge: JudgeOrName) -> str:
    """Return the judge's name, given the judge or the name itself."""
    return judge.name if isinstance(judge, JudgeState) else judge


def judge_names(store: Store) -> list[str]:
    """Return the registered judges' names, and those that only have a question or imported labels so far."""
    names = {*registry.live_versions(store), *saved_questions(store), *imported_names(store)}
    return sorted(names - STAND_INS.keys(), key=str.casefold)


def find_judge(store: Store, name: JudgeOrName) -> JudgeState:
    """Read the judge as it stands now.

    The question is the one saved here, else it follows from the judge, MLflow's schema or the labels.
    """
    if (name := name_of(name)) in STAND_INS:
        return STAND_INS[name]
    live = registry.live_versions(store).get(name)
    fixed = scale_of(live.definition) if live else None
    question = saved_questions(store).get(name) or schema_question(store, name)
    if question and _fits(question.scale, fixed):
        scale = question.scale
    elif not (scale := fixed or _scale_in_use(store, name, live)):  # type: ignore[assignment]
        raise _why_no_scale(store, name, live)
    stated = live and _stated_range(live.definition, ())
    is_told = fixed or (stated and (stated.kind, stated.allowed) == (scale.kind, scale.allowed))
    scale = replace(scale, is_open=not is_told)
    implied = implied_question(name, scale, live.definition if live else None)
    if question is None or not question.version:
        question = replace(implied, text=(question and question.text) or implied.text)
    skipped = None if live else registry.skipped(store).get(name)
    return JudgeState(replace(question, scale=scale), live, skipped.reason if skipped else "")


def implied_question(name: str, scale: Scale, definition: Definition | None) -> Question:
    """Return the question of a judge whose owner has not written one."""
    if definition and definition.builtin:
        asked = builtin_of(definition.builtin, definition.description).question
        return Question(name, asked, scale, guidance_of(definition))
    return Question(name, (definition and definition.description) or _plain_question(name, scale), scale)


def settled_scale(store: Store, name: str) -> Scale | None:
    """Return the scale that a judge or a question sets. None where it only follows from the answers given."""
    live = registry.live_versions(store).get(name)
    is_typed = live and (scale_of(live.definition) or live.definition.value_type is float)
    is_settled = is_typed or name in saved_questions(store) or schema_question(store, name)
    return find_judge(store, name).scale if is_settled else None


class _Gathered(deque[tuple[object, Evidence]]):
    """The latest evidence, each with what it was gathered from, which cannot be hashed."""


def evidence_for(store: Store, judge: JudgeState) -> Evidence:
    """Return the judge's labelled traces, by side. Callers share the result, and must not change it."""
    labelled = [
        trace
        for trace in index.labelled(store, judge.name)
        if any(
            assessment.name == judge.name and is_human_feedback(assessment)
            for assessment in trace.assessments
        )
        or first_unblinding(trace, judge.name)  # Its withdrawn labels may still count.
    ]
    units, reads = judged_units(store, labelled, judge.reads), judge.reads if judge.live else ()
    # One redraw of a screen asks about ten times.
    given = judge.question, judge.scale.is_open, reads, units
    gathered = store.state.part(_Gathered, maxlen=8)
    if not (found := next((evidence for key, evidence in list(gathered) if key == given), None)):
        gathered.appendleft((given, found := gather(units, judge.question, reads)))
    return found


def draft_judge(
    name: str,
    question: str,
    *,
    reads: Collection[Part | str] | None = None,
    each: str | None = None,
    scale: Scale | None = None,
    model: str = EMBEDDED_MODEL,
    address: str | None = None,
    guidance: str = "",
    parameters: Mapping[str, Any] | None = None,
) -> JudgeState:
    """Make a judge from a question, as version 0. It can be tried, and nothing is stored.

    With `each` ("tool" or "passage") it is asked of every such step, and by default reads only the request
    besides. Any other judge by default reads the request and the reply.
    """
    name, scale = checked_name(name.strip()), scale or Scale.pass_fail()
    parts = set(({Part.REQUEST} if each else DEFAULT_READS) if reads is None else reads)
    if each and (each not in EACH or Part.REQUEST not in parts or parts & {Part.TRACE, Part.CONVERSATION}):
        raise SamepageError(
            "A judge of steps is asked of each 'tool' or each 'passage'. It reads the request, and may add "
            "the reply, passages, tool calls and expectations."
        )
    is_of_trace = parts <= _OF_A_TRACE and parts & {*DEFAULT_READS, Part.TRACE}
    if not is_of_trace and parts - {Part.EXPECTATIONS} != {Part.CONVERSATION}:
        raise SamepageError(
            "A judge reads the request, the reply or the whole trace, and may add passages, tool calls and "
            "expectations. Or it reads the conversation, and may add only expectations."
        )
    asked = checked_question(Question(name, question.strip(), scale, guidance.strip()))
    uri, routing = choose_model(model, address)
    instructions = instructions_for(
        asked.text, frozenset(map(Part, parts | ({EACH[each]} if each else set()))), asked.guidance
    )
    definition = Definition(name, instructions, uri, value_type_of(scale), routing, asked.text)
    definition = with_parameters(definition, parameters)
    check_runnable(definition, scale)
    return JudgeState(asked, Version(0, definition))


def draft_builtin(
    builtin: str,
    model: str,
    *,
    name: str = "",
    address: str | None = None,
    guidelines: Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    each: str | None = None,
) -> JudgeState:
    """Make one of MLflow's built-ins, by the name of its class or its usual name, as version 0."""
    by_spelling = {each.casefold(): each for each in BUILTINS}
    if not (class_name := by_spelling.get(builtin.replace("_", "").casefold())):
        raise SamepageError(f"'{builtin}' is not a built-in judge. Choose one of: {', '.join(BUILTINS)}.")
    if each and (class_name, each) != ("RetrievalRelevance", "passage"):
        raise SamepageError(
            "Of the built-in judges, only RetrievalRelevance is asked of steps: of each 'passage'."
        )
    entry = PASSAGE_RELEVANCE if each else BUILTINS[class_name]
    rules = [as_plain_text(text.strip()) for text in guidelines if text.strip()]
    if entry.takes_guidelines != bool(rules):
        raise SamepageError(
            f"{class_name} {'takes no guidelines' if rules else 'needs at least one guideline'}."
        )
    name = checked_name(name.strip() or entry.name)
    uri, routing = choose_model(model, address)
    arguments = {"name": name, "model": uri, "inference_params": routing, "guidelines": rules}
    arguments |= {"description": entry.question} if each else {}
    definition = builtin_definition(class_name, {key: value for key, value in arguments.items() if value})
    definition = with_parameters(definition, parameters)
    check_runnable(definition, entry.scale)
    return JudgeState(
        checked_question(implied_question(name, entry.scale, definition)), Version(0, definition)
    )


def create_judge(store: Store, draft: JudgeState) -> JudgeState:
    """Register a draft, unless a judge or another scorer has its name."""
    store = store.fresh()
    with work_lock(store):
        if draft.name in registry.live_versions(store):
            raise SamepageError(f"There is already a judge called '{draft.name}'. Choose another name.")
        live = registry.register(store, draft.require_live().definition)
        return JudgeState(save_question(store, draft.question), live)


def live_version(store: Store, name: JudgeOrName) -> Version:
    """Return the judge's live version, even where it answers in free text."""
    if live := registry.live_versions(store).get(name_of(name)):
        return live
    registry.refuse_skipped(store, name_of(name))
    return find_judge(store, name).require_live()


def edit_question(store: Store, judge: JudgeState, question: Question) -> Question:
    """Change what raters read. The judge's prompt follows only through a candidate."""
    return save_question(store, checked_question(question, judge.live.definition if judge.live else None))


def check_runnable(definition: Definition, scale: Scale) -> None:
    require_model(definition)
    require_sendable(definition)
    if definition.is_embedded:
        from alignment.judges.embedded import check_judge

        check_judge(definition, scale)


def checked_name(name: str) -> str:
    # To `re`, the vowel signs of Hindi, Thai and many other scripts are not letters.
    rest = ("a" if unicodedata.category(each)[0] == "M" or each in _JOINERS else each for each in name[1:101])
    if not _NAME.fullmatch(name[:1] + "".join(rest)):
        raise SamepageError("A judge's name takes up to 100 letters, digits, spaces, '_' and '-'.")
    if name in STAND_INS:
        raise SamepageError(f"Samepage keeps the experts' notes under '{name}'. Choose another name.")
    return name


def suits(question: Question, judge: Definition) -> bool:
    """Tell whether the judge can give the answers that raters are offered."""
    return _fits(question.scale, scale_of(judge))


def checked_question(question: Question, judge: Definition | None = None) -> Question:
    if judge and (fixed := scale_of(judge)) and not _fits(question.scale, fixed):
        raise SamepageError(
            f"The judge answers with {', '.join(map(str, fixed.values))}; the scale must have these values."
        )
    if not question.text.strip() or len(question.text) > MAX_QUESTION_CHARS:
        raise SamepageError(
            f"Write the question that raters will answer, in up to {MAX_QUESTION_CHARS:,} characters."
        )
    if len(question.guidance) > MAX_GUIDANCE_CHARS:
        raise SamepageError(f"The guidance is longer than {MAX_GUIDANCE_CHARS:,} characters.")
    return question


def _fits(asked: Scale, fixed: Scale | None) -> bool:
    """Raters and judge must be able to give the same answers, however each spells them."""
    return not fixed or {asked.read(value) for value in fixed.values} == set(asked.values)


def _scale_in_use(store: Store, name: str, live: Version | None) -> Scale | None:
    traces = index.labelled(store, name)
    answers = [
        assessment.value
        for t in traces
        for assessment in t.assessments
        if assessment.name == name and is_human_feedback(assessment)
    ]
    if live is None or not answers:
        answers += [
            assessment.value
            for trace in index.trace_infos(store, name)
            for assessment in verdict_assessments(trace, name)
        ]
    value_type = live.definition.value_type if live else None
    if live and value_type is float:
        return _stated_range(live.definition, answers) or Scale.number()
    if live and value_type is int:
        return _stated_range(live.definition, answers) or Scale.infer(answers) or Scale.number()
    return Scale.infer(answers)


def _stated_range(definition: Definition, answers: Sequence[object]) -> Scale | None:
    """The one range that the instructions name, such as "1 to 5". Raters may not have used all of it yet."""
    found = set(_RANGE.findall(GUIDANCE.sub("", definition.instructions.partition(LEARNED_HEADING)[0])))
    low, high = map(int, found.pop()) if len(found) == 1 else (0, 0)
    if definition.value_type is float and low == 0 < high:  # "2 to 3 sentences" does not start at 0.
        scale = Scale.number(low, high)
    elif definition.value_type is int and 1 < high - low < MAX_INFERRED_GRADES:
        scale = Scale.grades(range(low, high + 1))
    else:
        return None
    return scale if 2 * sum(scale.read(answer) is None for answer in answers) <= len(answers) else None


def _plain_question(name: str, scale: Scale) -> str:
    topic = name.replace("_", " ")
    if scale.kind is not Kind.PASS_FAIL or scale.caption(scale.values[0]).startswith("Pass"):
        return f"How is this reply on “{topic}”?"
    # A judge called "toxic" says yes to a bad reply, so its raters must not be asked whether that passes.
    return f"Does “{topic}” apply to this reply?"


def _why_no_scale(store: Store, name: str, live: Version | None) -> SamepageError:
    registry.refuse_skipped(store, name)
    if live or index.trace_infos(store, name):
        return FreeText(
            f"'{name}' has free-text answers, or too few different ones to make a scale. Give it a scale on "
            "the Judges screen, or with `samepage judges set-scale`."
        )
    names = judge_names(store)
    near = difflib.get_close_matches(name.casefold(), names, n=1)
    hint = (
        f"Did you mean '{near[0]}'?"
        if near
        else f"It has: {', '.join(names)}."
        if names
        else "It has no judges yet."
    )
    return SamepageError(
        f"The experiment '{store.experiment_name}' has no judge or labels called '{name}'. {hint}"
    )
