from hypothesis import given
from hypothesis import strategies as st

from alignment.aligning.quoted_trace_text import Quote, find_quotes

TRACE = "In 2024 Order A-48213 went to jo@example.com, but THE PARCEL was left at the wrong door."


def test_runs_of_words_and_identifiers_are_found_whatever_their_case():
    passages = [
        "Fail it if the parcel was left at the gate.",
        "Never name jo@example.com or a-48213 in 2024.",
    ]
    assert find_quotes(passages, [("t1", TRACE), ("t2", "Write to jo@example.com.")]) == (
        Quote("the parcel was left at the", ("t1",)),
        Quote("jo@example.com", ("t1", "t2")),
        Quote("a-48213", ("t1",)),
    )


def test_a_few_shared_words_are_no_quotation():
    assert not find_quotes(["Fail it if the parcel was left at home."], [("t1", TRACE)])


def test_text_without_spaces_is_found():
    [quote] = find_quotes(["如果回复说包裹放在了错误的门口就不通过"], [("t1", "您的包裹放在了错误的门口。")])
    assert quote.text == "包裹放在了错误的门口"


@given(st.lists(st.text("abcdé", min_size=1, max_size=4), min_size=6, max_size=30), st.data())
def test_any_copied_run_is_found_whole(words, data):
    start = data.draw(st.integers(0, len(words) - 6))
    copied = ", ".join(words[start : data.draw(st.integers(start + 6, len(words)))])
    assert find_quotes([f"xx {copied} yy"], [("t1", " ".join(words))]) == (Quote(copied, ("t1",)),)
