"""A judge of conversations reads each turn once, though the app resends them in a list of its own naming."""

from alignment.judging.judges import create_judge, draft_builtin
from alignment.judging.scoring import score
from tests.support.kinds import MODEL, add, turn


def test_a_flat_list_of_earlier_texts_is_not_sent_to_the_judge(store, model):
    texts = [f"{kind} {n}." for n in range(4) for kind in ("Question", "Answer")]
    requests = {at: {"question": texts[at], "context": texts[:at]} for at in range(0, 8, 2)}
    add(store, *(turn(store, at, "", (), "c", inputs=r, outputs=texts[at + 1]) for at, r in requests.items()))
    judge = create_judge(store, draft_builtin("ConversationCompleteness", MODEL))
    assert score(store, judge.name, all_traces=True).scored == 1
    assert [model.requests[0].user.count(text) for text in texts] == [1] * 8
