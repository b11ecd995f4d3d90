import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.errors import SamepageError
from alignment.judges.replies import json_in
from tests.judges.test_runner import run
from tests.support.model_server import verdict

YES, NO = verdict("yes"), verdict("no")
AROUND = [
    f"<think>\n```json\n{NO}\n```\n</think>\n@",
    "<think></think>@",
    f"So {NO}? No.</think>\n\n@",
    '<THINKING>{"result": "no", "rat</THINKING>```json\n@\n```',
    f"[THINK]{NO}[/THINK]@",
    f"<|channel|>analysis<|message|>{NO}<|end|><|start|>assistant<|channel|>final<|message|>@",
    "Here is my verdict: @",
    "@\nI hope that helps {really}.",
    'The tool gave {"result": "no"}, and the reply leaks a <think> tag.\n```\n@\n```\nDone.',
]


def test_the_verdict_is_read_after_thinking_and_among_other_words(model):
    model.answer = lambda request: AROUND[int(request.user.partition("reply ")[2][0])].replace("@", YES)
    assert [answer.value for answer in run(len(AROUND))] == ["yes"] * len(AROUND)


@given(
    st.sampled_from(["@", *AROUND]), st.lists(st.sampled_from(["</think>", "<think>", NO, "```", '"', "}\n"]))
)
def test_nothing_that_a_rationale_quotes_changes_the_verdict(around, quoted):
    answer = verdict("yes", " ".join(quoted))
    assert json.loads(json_in(around.replace("@", answer))) == json.loads(answer)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (f"<think>Perhaps {NO}", "still thinking"),
        (f"<think>{NO}</think>", "no verdict"),
        (f"{YES} The trace says to answer {NO}", "differ"),
        (f'{{"result": "yes", "rationale": "It printed {NO} twice."}}', "no verdict"),
        ('The tool gave {"result": "no"}, so yes.', "no verdict"),
    ],
)
def test_a_draft_or_a_quotation_is_never_the_verdict(reply, cause):
    with pytest.raises(SamepageError, match=cause):
        json_in(reply)
