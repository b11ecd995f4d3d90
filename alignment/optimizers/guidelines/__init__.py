"""`guidelines`: study where the judge and the experts differ, and add short rules, then examples.

The teach side is dealt into folds. What is drawn from one fold is kept only if it helps on the next.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.labels.digest import digest
from alignment.labels.scale import Scale
from alignment.optimizers.case_text import chars_read, is_shown
from alignment.optimizers.guidelines.checking import CheckFailed, CheckingCalls, check_rules, examples_help
from alignment.optimizers.guidelines.drafts import Draft, Judged, Rule
from alignment.optimizers.guidelines.examples import choose_examples
from alignment.optimizers.guidelines.leaning import OPENING, leaning_rule
from alignment.optimizers.guidelines.writing import WritingFailed, write_rules
from alignment.optimizers.learned import guidelines_in, room_for_learning, with_learned
from alignment.optimizers.lesson import Ask, Example, Lesson
from alignment.stats.wording import counted

_LABELS_A_FOLD = 80
_MISTAKES_A_FOLD = 8
_MOST_FOLDS = 8


def learn_guidelines(
    original: Definition, scale: Scale, examples: Sequence[Example], ask: Ask, writer: Definition
) -> Lesson:
    """`writer` gives the model that writes the guidelines."""
    judged, errors = _judge(original, scale, examples, ask)
    mistakes = sum(case.is_mistake for case in judged)
    studied = f"{counted(mistakes, 'mistake')} in {counted(len(judged), 'teach label')}"
    note = f" The judge failed on {counted(len(errors), 'other teach trace')}. {errors[0]}" if errors else ""
    if not mistakes:
        agreed = f"The judge already agrees with all {len(judged)} teach labels"
        return Lesson(original, f"{agreed}, so there is nothing to learn.{note}")
    if len({case.example.group for case in judged if case.is_mistake}) < 2:
        reason = "Checking a guideline takes mistakes on at least two unrelated traces"
        return Lesson(original, f"{reason}, and the judge made {studied}.{note}")

    checking = CheckingCalls(ask)
    learned, tried, failure = _learn(original, scale, _folds(judged), ask, checking, writer)
    if checking.failures and not isinstance(failure, CheckFailed):
        note += f" {checking.failures}"
    if not learned.rules and not learned.examples:
        if failure:
            raise failure
        if not tried:
            return Lesson(original, f"The model drew no new guideline from the judge's {studied}.{note}")
        drawn = f"{counted(tried, 'guideline')} drawn from the judge's {studied}"
        return Lesson(original, f"{drawn} did not help on the teach labels kept aside for the check.{note}")
    guidelines = learned.guidelines
    new = sum(any(rule.text == guideline.text for rule in learned.rules) for guideline in guidelines)
    summary = f"Kept {new} of {counted(tried, 'guideline')} drawn from the judge's {studied}"
    if learned.examples:
        summary += f", with {counted(len(learned.examples), 'example')}"
    if earlier := guidelines_in(original):
        summary += f", and {len(guidelines) - new} of its {counted(len(earlier), 'earlier guideline')}"
    if failure:
        note += f" {failure}"
    return Lesson(learned.definition, f"{summary}.{note}", guidelines, tuple(learned.examples))


def folds_for(labels: int) -> int:
    return min(max(labels // _LABELS_A_FOLD, 2), _MOST_FOLDS)


def _judge(
    original: Definition, scale: Scale, examples: Sequence[Example], ask: Ask
) -> tuple[list[Judged], list[str]]:
    """Return the verdicts in a fixed random order, and the errors.

    A case that the judge holds as an example is judged without the examples.
    """
    without_examples = with_learned(original, guidelines_in(original), ())
    judged = []
    for definition, shown in ((original, False), (without_examples, True)):
        if some := [example for example in examples if is_shown(example.reading, original) is shown]:
            answers = ask(definition, scale, [e.reading for e in some], "Running the judge on the teach side")
            judged += [Judged(*pair) for pair in zip(some, answers, strict=True)]
    if all(case.answer.error for case in judged):
        cause = judged[0].answer.error if judged else "There is none."
        raise SamepageError(f"The judge failed on every teach trace. {cause}")
    answered = sorted((case for case in judged if not case.answer.error), key=lambda c: digest(c.trace_id))
    return answered, [case.answer.error for case in judged if case.answer.error]


def _folds(judged: list[Judged]) -> list[list[Judged]]:
    """Whole groups, dealt in turn with the mistaken ones first, so that each fold has mistakes."""
    mistaken = {case.example.group for case in judged if case.is_mistake}
    count = min(folds_for(len(judged)), max(len(mistaken) // _MISTAKES_A_FOLD, 2))
    groups = sorted({case.example.group for case in judged}, key=lambda g: (g not in mistaken, digest(g)))
    fold_of = {group: place % count for place, group in enumerate(groups)}
    return [[case for case in judged if fold_of[case.example.group] == fold] for fold in range(count)]


def _learn(
    original: Definition, scale: Scale, folds: list[list[Judged]], ask: Ask, check: Ask, writer: Definition
) -> tuple[Draft, int, SamepageError | None]:
    """Return all that passed its check, how many guidelines were tried, and why a step failed, if one did."""
    sizes = [chars_read(case.example.reading, original.reads) for case in folds[0]]
    earlier = [guideline.text for guideline in guidelines_in(original)]
    learned = Draft(original, max(room_for_learning(fmean(sizes)), sum(map(len, earlier))))
    tried: set[str] = set()
    checked, failure, unchecked = folds[0], None, None
    wrong = _share_wrong([case for fold in folds for case in fold])
    for checked_on in [*folds[1:], folds[0]]:
        studied = checked
        rules: list[Rule] = []
        if any(case.is_mistake for case in studied):
            known = earlier + [rule.text for rule in learned.rules]
            try:
                rules = [] if failure else write_rules(original, scale, studied, learned.rules, writer, ask)
            except WritingFailed as error:  # A model too weak to write may still follow the counted rule.
                failure = error
            if not any(text.startswith(OPENING) for text in known):
                rules += filter(None, [leaning_rule(studied, scale)])
            tried |= {rule.text for rule in rules}
        draft = learned.next_round(rules)
        try:
            kept = check_rules(draft, scale, studied, checked_on, check) if draft.rules else None
        except CheckFailed as error:  # Another round's guidelines may still pass theirs.
            kept, unchecked = None, error
        rules, answers = (list(kept.draft.rules), kept.answers) if kept else ([], {})
        learned = replace(learned, rules=[*learned.rules, *rules])
        checked = [replace(case, answer=answers.get(case.trace_id, case.answer)) for case in checked_on]
        # Each fold sees only its own round's guidelines, so what all of them leave is reckoned.
        wrong -= _share_wrong(checked_on) - _share_wrong(checked)
    if examples := choose_examples(learned, studied, wrong):
        whole = learned.with_examples(examples)
        # Only with the last round's guidelines, since the first round's were drawn from the fold it checked.
        if examples_help(replace(whole, rules=[r for r in whole.rules if r in rules]), scale, checked, check):
            learned = whole
    return learned, len(tried), unchecked or failure


def _share_wrong(cases: Sequence[Judged]) -> float:
    return fmean(case.is_mistake for case in cases)
