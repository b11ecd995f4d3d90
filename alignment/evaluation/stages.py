"""Which stage of the app to fix for a failed record. It claims only what the trace shows."""

from dataclasses import dataclass
from enum import StrEnum

from alignment.domain.case import Case, Step
from alignment.domain.reader import plain_text, reply_text
from alignment.evaluation.fact_matching import coverage, listed, sentences, states

# A text with half of a fact's words may state it in other words.
ABSENT_BELOW = 0.5


class Stage(StrEnum):
    RETRIEVAL = "retrieval"
    GENERATION = "generation"
    TOOL = "tool"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Diagnosis:
    """The stage to fix. `span` is the step that shows it, and `evidence` the part of its output."""

    stage: Stage
    reason: str
    span: str | None = None
    evidence: str = ""


def diagnose(case: Case) -> Diagnosis:
    searches = [step for step in case.steps if step.kind == "RETRIEVER"]
    for stage, kind in ((Stage.TOOL, "TOOL"), (Stage.RETRIEVAL, "RETRIEVER")):
        last_tries = {step.name: step for step in case.steps if step.kind == kind}
        if broken := next((step for step in last_tries.values() if step.error), None):
            return Diagnosis(stage, "A step failed, and no retry worked.", broken.name, broken.error or "")
    if case.error:
        return Diagnosis(Stage.UNCLEAR, "The app failed outside any search or tool.", evidence=case.error)

    if searches and case.passages is None:
        return Diagnosis(Stage.UNCLEAR, "What the search found was not recorded.", searches[0].name)
    facts = listed(case.expectations, "expected_facts")
    facts = facts or sentences(plain_text(case.expectations.get("expected_response") or ""))
    reply = reply_text(case.outputs)
    found = [_traced(fact, case, searches) for fact in facts if not states(reply, fact)]
    fetched = {passage.source for passage in case.passages or ()}
    unfetched = [uri for uri in listed(case.expectations, "expected_retrieved_context") if uri not in fetched]
    if searches and unfetched and None not in fetched:
        return _not_fetched(f"The expected document “{unfetched[0]}”", case, searches)
    if found:
        return min(found, key=lambda each: _UPSTREAM_FIRST.index(each.stage))
    if facts:
        return Diagnosis(Stage.UNCLEAR, "The reply has every expected fact, so the fault is something else.")
    return Diagnosis(Stage.UNCLEAR, "The record has no expected facts to follow through the trace.")


_UPSTREAM_FIRST = (Stage.RETRIEVAL, Stage.TOOL, Stage.GENERATION, Stage.UNCLEAR)


def _traced(fact: str, case: Case, searches: list[Step]) -> Diagnosis:
    """Where a fact that is not in the reply, word for word, got lost."""
    sources = [(searches[0].name, passage.text) for passage in case.passages or () if searches]
    sources += [(call.name, plain_text(call.result)) for call in case.tool_calls if call.result is not None]
    if not searches and not case.tool_calls:
        return Diagnosis(Stage.UNCLEAR, f"The reply lacks “{fact}”, and no search or tool was traced.")
    for span, text in sources:
        if states(text, fact):
            if _may_reword(reply_text(case.outputs), fact):
                return Diagnosis(Stage.UNCLEAR, f"The reply may state “{fact}” in other words.", span, text)
            return Diagnosis(Stage.GENERATION, f"“{fact}” was fetched, but is not in the reply.", span, text)
    if close := next(((span, text) for span, text in sources if _may_reword(text, fact)), None):
        return Diagnosis(Stage.UNCLEAR, f"What was fetched may state “{fact}” in other words.", *close)
    if searches and case.tool_calls:
        return Diagnosis(Stage.UNCLEAR, f"Neither the search nor a tool brought “{fact}”.")
    if searches:
        return _not_fetched(f"“{fact}”", case, searches)
    last = case.tool_calls[-1]
    return Diagnosis(Stage.TOOL, f"No tool returned “{fact}”.", last.name, plain_text(last.result))


def _may_reword(text: str, fact: str) -> bool:
    """Words can be swapped for others, so a fact with numbers is known by those."""
    numbers = " ".join(word for word in fact.split() if any(map(str.isdigit, word)))
    return states(text, numbers) if numbers else coverage(fact, text) >= ABSENT_BELOW


def _not_fetched(what: str, case: Case, searches: list[Step]) -> Diagnosis:
    got = ", ".join(passage.source or f"“{passage.text[:60]}…”" for passage in case.passages or ())
    return Diagnosis(Stage.RETRIEVAL, f"{what} was not fetched.", searches[0].name, got or "Nothing")
