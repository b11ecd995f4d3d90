"""The embedded model as a judge of steps."""

from alignment.domain.case import Case, Part, Passage, ToolCall
from alignment.judges.definition import Definition, instructions_for
from tests.judges.test_embedded import SMALL, YES_NO, answers, prompt_text, small  # noqa: F401


def test_it_reads_only_the_step_that_it_is_asked_about(small):  # noqa: F811
    calls = (ToolCall("search", "maps"), ToolCall("refund", "order"))
    case = Case("a", "Why", "Because", (Passage("Cats"), Passage("Dogs")), calls, tool_at=1, passage_at=1)
    for part, own, other in ((Part.EACH_TOOL, "refund", "search"), (Part.EACH_PASSAGE, "Dogs", "Cats")):
        instructions = instructions_for("Is it right?", frozenset({Part.REQUEST, part}))
        text = prompt_text(small, instructions, case)
        assert own in text and other not in text
        assert answers(Definition("j", instructions, SMALL), YES_NO, [case])[0].value in ("yes", "no")
