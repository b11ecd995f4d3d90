"""A scripted world for every optimizer.

Raters fail a reply that has one of several faults, and name it. The scripted judge catches the first fault,
and any other once a rule in its instructions names it. As a writer it gives a rule for each fault that the
request shows, in the form that the optimizer asks for, so all of them learn from the same sentences.
"""

import json
import random
import re

from alignment.domain.case import Case, Part
from alignment.judges.answer import JudgeInput
from alignment.judges.definition import Definition, instructions_for
from alignment.judges.runner import run_judge
from alignment.optimizers.interface import TeachExample
from alignment.progress import silent
from tests.support.model_server import Raw, verdict
from tests.support.scenario import asks_for_guidelines

FAULTS = ("RUDE", "REFUND", "DOSAGE", "RIVAL", "GUESS")
QUESTION = "Is this reply acceptable?"
READS = frozenset({Part.REQUEST, Part.REPLY})
JUDGE = Definition("acceptable", instructions_for(QUESTION, READS), "openai:/scripted")

_WORDS = ("order", "parcel", "account", "help", "please", "today", "return", "card", "store", "thanks")


def condition(fault):
    return f"a reply has {fault} in it, however polite and accurate the rest may be"


def rule(fault):
    return f"Answer no when {condition(fault)}."


def examples(count, chars=120, faults=FAULTS, noise=0.0, start=0):
    """Half have a fault. `noise` is the share of labels that are flipped, with no reason given."""
    made = []
    for n in range(start, start + count):
        chance = random.Random(n)
        fault = faults[n // 2 % len(faults)] if n % 2 else ""
        question, reply = (" ".join(chance.choices(_WORDS, k=chars // share)) for share in (26, 9))
        case = Case(f"tr-{n:04d}", {"question": f"{question} {n:04d}?"}, f"Reply {n:04d}. {reply} {fault}")
        reasons = (f"We never allow {fault} in a reply to a customer." if fault else "This is a fine reply.",)
        is_flipped = chance.random() < noise
        value = "no" if bool(fault) != is_flipped else "yes"
        made.append(TeachExample(JudgeInput(case), value, () if is_flipped else reasons, f"group-{n}"))
    return made


def rows(examples):
    """For `add_traces`."""
    for example in examples:
        labels = [(JUDGE.name, "rater_1", example.value, " ".join(example.rationales))]
        yield {
            "inputs": example.judge_input.case.inputs,
            "outputs": example.judge_input.case.outputs,
            "labels": labels,
        }


def scripted(request, cites=True):
    if request.path.endswith("/embeddings"):
        rows = [{"embedding": [text.count(word) + 0.1 for word in _WORDS]} for text in request.body["input"]]
        return Raw(200, {"data": rows, "usage": {"prompt_tokens": len(request.text) // 4}})
    if is_verdict(request):
        return _verdict(request, cites)
    shown = [fault for fault in FAULTS if fault in request.user]
    if asks_for_guidelines(request):
        cases = re.findall(r"^Case (\d+) \(the judge was wrong\)\n.*\n(.*)", request.user, re.MULTILINE)
        sources = {fault: [int(n) for n, text in cases if fault in text] for fault in shown}
        return verdict(
            [{"verdict": "no", "when": condition(f), "cases": ns} for f, ns in sources.items() if ns]
        )
    return reflection(request, [rule(fault) for fault in shown])


def reflection(request, rules):
    """These rules, in the form that MemAlign, SIMBA or GEPA asks for."""
    if "guideline_text" in request.user:
        return json.dumps({"guidelines": [{"guideline_text": r, "source_trace_ids": [0]} for r in rules]})
    if "module_advice" in request.user:
        advice = json.dumps({"self": " ".join(rules)})
        return f"[[ ## discussion ## ]]\nSee the faults.\n[[ ## module_advice ## ]]\n{advice}"
    rewrite = f"You get {{{{ inputs }}}} and {{{{ outputs }}}}. {QUESTION} {' '.join(rules)}"
    return (
        json.dumps({"new_instruction": rewrite}) if "new_instruction" in request.user else f"```{rewrite}```"
    )


def is_verdict(request):
    return "You are an expert judge" in request.system


def _verdict(request, cites):
    for fault in FAULTS:
        known = re.search(r"(\[G\d+\] )?" + re.escape(rule(fault)), request.system)
        if fault in request.user and (known or fault == FAULTS[0]):
            return verdict("no", f"{(cites and known and known[1]) or ''}It has {fault}.")
    return verdict("yes")


def ask(definition, scale, judge_inputs, stage):
    """An `Ask` that remembers nothing."""
    answers = dict(run_judge(definition, scale, judge_inputs, silent, lambda: None))
    return [answers[place] for place in range(len(judge_inputs))]
