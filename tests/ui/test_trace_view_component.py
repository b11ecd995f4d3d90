from streamlit.testing.v1 import AppTest


def two_views():
    from alignment.domain.case import Case, Part
    from alignment.ui.trace_view.component import show_trace

    for reply in ("First reply", "Second reply"):
        show_trace(Case("t", "Q", reply), {Part.REQUEST, Part.REPLY}, key=reply)


def test_a_page_holds_several_views():
    page = AppTest.from_function(two_views, default_timeout=60).run()
    assert not page.exception
    first, second = page.get("bidi_component")
    assert "First reply" in first.proto.json and "Second reply" in second.proto.json
