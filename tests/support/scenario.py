"""A small world in which alignment has something to learn.

Raters fail rude replies and replies that promise a refund. The scripted judge knows only about rudeness,
until its instructions hold RULE, which it writes when it is asked for guidelines.
"""

from alignment.judging.judges import create_judge, draft_judge
from tests.support.model_server import verdict
from tests.support.traces import add_traces

JUDGE = "acceptable"
QUESTION = "Is this reply acceptable?"
RULE = "Answer no whenever money back is pledged."

_REPLIES = ["Here is how.", "We promise a refund.", "Here is how.", "Go away.", "We promise a refund."]


def expert_says(text):
    return "no" if "refund" in text or "Go away" in text else "yes"


def asks_for_guidelines(request):
    schema = request.body.get("response_format", {}).get("json_schema", {}).get("schema", {})
    return schema.get("properties", {}).get("result", {}).get("type") == "array"


def scripted_judge(request):
    if asks_for_guidelines(request):
        return verdict([f"{RULE} [1]"])
    knows = RULE in request.system
    return verdict("no" if "Go away" in request.user or (knows and "refund" in request.user) else "yes")


def needing_examples(request):
    """This one fails every good reply until its instructions hold examples."""
    is_harsh = not asks_for_guidelines(request) and "\nExample\n" not in request.system
    return verdict("no") if is_harsh and "Here is how" in request.user else scripted_judge(request)


def rows(count, start=0, labelled=True):
    for n in range(start, start + count):
        reply = f"{_REPLIES[n % len(_REPLIES)]} (reply {n:04d})"
        labels = [(JUDGE, "rater_1", expert_says(reply), f"Because of reason-{n:04d} here.")]
        yield {"inputs": {"question": f"Question {n:04d}?"}, "outputs": reply, "labels": labels * labelled}


def set_up(store, model, /, count=80, **judge):
    """Register the judge, label `count` traces, and return their ids."""
    model.answer = scripted_judge
    create_judge(store, draft_judge(JUDGE, QUESTION, **{"model": "openai:/scripted", **judge}))
    return add_traces(store, rows(count))
