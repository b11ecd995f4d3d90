"""Finding what each guideline of a draft fixed and broke, and dropping those that do not help.

Running the judge once for each guideline would multiply the cost. So it runs once with all of them, and
says which one decided. If it does not say, each is tried alone on the verdicts that changed.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.optimizers.case_text import parts_of
from alignment.optimizers.guidelines.checking import Answers, DraftCheck, DraftOutcome
from alignment.optimizers.guidelines.drafts import Draft, Rule, in_turn
from alignment.optimizers.interface import Guideline, Rejected
from alignment.optimizers.learned_text import with_learned
from alignment.optimizers.score_cuts import with_cuts

_PROBES = 40
_AGAINST_CUTS = 0.9  # How sure it must be that the judge's own answers beat those that its scores give.
_CITE = Guideline(
    "If guidelines with a mark in square brackets bear on your answer, begin your rationale with the mark "
    "of the one that matters most."
)
_PARTICULAR = re.compile(r'"([^"]+)"|(\w*\d\w*)|(?<=[a-z,] )([A-Z]\w+)')  # A quotation, number or name.


def check_rules(
    draft: Draft, scored: DraftOutcome | None, check: DraftCheck
) -> tuple[DraftOutcome | None, list[Rejected]]:
    """Return the draft with only its helpful rules, if it has any, and every rule's record.

    `scored` is the judge with a score and without the rules. Raises `CheckFailed` if too many calls fail.
    """
    if not draft.rules:
        return None, []

    def prompt(definition: Definition) -> Definition:
        return with_cuts(definition, check.scale, ()) if scored else definition

    raw_answers = check.run_on_all(prompt(_marked(draft) if len(draft.rules) > 1 else draft.definition))
    is_cut = bool(scored) and (
        check.confidence(DraftOutcome(draft, raw_answers), check.with_fitted_cuts(draft, raw_answers))
        < _AGAINST_CUTS
    )

    def outcome(draft: Draft, raw_answers: Answers) -> DraftOutcome:
        if is_cut:
            return check.with_fitted_cuts(draft, raw_answers)
        return DraftOutcome(draft, raw_answers, raw_answers if scored else {})

    without = scored.raw_answers if scored else check.before
    before = outcome(draft, without).answers
    gains = check.gains(before, outcome(draft, raw_answers).answers)
    marks = {key: _mark_in(answer) for key, answer in raw_answers.items()}
    cited = [{key for key in marks if marks[key] == n} for n, _ in enumerate(draft.rules, 1)]
    decided, unexplained = cited, 0.0
    if len(draft.rules) == 1:
        decided = [set(gains)]
    elif not any(gains.keys() & ids for ids in cited):
        probes, decided = in_turn(_fixed_and_broken(gains))[:_PROBES], []
        for rule in draft.rules:
            alone = check.run(prompt(replace(draft, rules=[rule]).definition), probes)
            changed = check.gains(before, outcome(draft, raw_answers | alone).answers)
            decided.append(alone.keys() & changed)
        unexplained = sum(gains[key] for key in set(probes).difference(*decided))

    helpful, records, undone = [], [], set()
    for rule, ids in zip(draft.rules, decided, strict=True):
        own = {trace_id: gain for trace_id, gain in gains.items() if trace_id in ids}
        records.append(Rejected(rule.text, rule.trace_ids, *_fixed_and_broken(own)))
        # A harmless rule stays where it shaped the scores, or where a gain takes several rules together.
        is_needed = unexplained > 0 or (is_cut and bool(ids))
        if (worth := sum(own.values())) > 0 or (worth == 0 and is_needed):
            helpful.append(replace(rule, worth=worth))
        else:
            undone |= ids
    if not helpful:
        return None, records
    pruned, whole = replace(draft, rules=helpful), outcome(draft, raw_answers)
    raw_answers = raw_answers | {trace_id: without[trace_id] for trace_id in undone if trace_id in without}
    is_trusted = bool(scored) and decided is cited  # What a weak model says of its reasons may be wrong.
    if len(helpful) < len(draft.rules) and not is_trusted:
        raw_answers |= check.run(prompt(pruned.definition), gains)
    best = outcome(pruned, raw_answers)
    if not is_trusted and sum(check.gains(whole.answers, best.answers).values()) < 0:
        best = whole  # A rule that was dropped did its part after all.
    return replace(best, left_out=_singled_out(best.draft.rules, draft.original, check)), records


def _fixed_and_broken(gains: dict[str, float]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple(key for key in gains if gains[key] > 0), tuple(key for key in gains if gains[key] < 0)


def _marked(draft: Draft) -> Definition:
    marks = {rule.text: f"[G{n}] " for n, rule in enumerate(draft.rules, 1)}
    marked = [Guideline(marks.get(each.text, "") + each.text) for each in draft.guidelines]
    return with_learned(draft.original, [*marked, _CITE], ())


def _mark_in(answer: Answer) -> int | None:
    return int(found[1]) if (found := re.search(r"\bG(\d{1,2})\b", answer.rationale)) else None


def _singled_out(rules: Sequence[Rule], judge: Definition, check: DraftCheck) -> frozenset[str]:
    """Return the traces with a name, number or quotation that a rule holds and no other group does.

    The writer read their labels, so getting them right shows nothing about other traces.
    """
    texts = {
        trace_id: " ".join(parts_of(case.example.judge_input, judge.reads).values())
        for trace_id, case in check.cases.items()
    }

    def holding(words: str) -> Collection[str]:
        whole = re.compile(rf"(?<!\w){re.escape(words)}(?!\w)")
        found = [trace_id for trace_id, text in texts.items() if words in text and whole.search(text)]
        return found if len({check.cases[trace_id].example.group for trace_id in found}) == 1 else ()

    particulars = {"".join(found) for rule in rules for found in _PARTICULAR.findall(rule.text)}
    return frozenset(trace_id for words in particulars for trace_id in holding(words))
