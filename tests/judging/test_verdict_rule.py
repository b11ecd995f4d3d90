from alignment.domain.records import HUMAN, LLM_JUDGE, Assessment, TraceInfo
from alignment.domain.verdict import JUDGE_DIGEST, VERDICT_KEY, error_assessments, verdict_assessments


def by_model(identity, digest=None, key=None, **more):
    metadata = {JUDGE_DIGEST: digest, VERDICT_KEY: key} if digest else {}
    return Assessment(identity, "polite", "yes", LLM_JUDGE, "model", metadata=metadata, **more)


TRACE = TraceInfo(
    trace_id="tr-1",
    assessments=(
        by_model("lapsed", "v1", "earlier content"),
        by_model("overridden by a person", "v1", "content", valid=False),
        Assessment("label", "polite", "no", HUMAN, "ann", overrides="overridden by a person"),
        by_model("redone", valid=False),
        by_model("another tool's", overrides="redone"),
        by_model("failed", "v2", "v2 on content", error="Too long."),
    ),
)


def test_one_argument_says_whose_verdicts_count():
    def ids(by):
        return [each.id for each in verdict_assessments(TRACE, "polite", by)]

    assert ids(None) == ["another tool's", "overridden by a person", "lapsed"]
    assert ids("v1") == ["overridden by a person", "lapsed"]
    assert ids("content") == ["overridden by a person"]
    assert ids("v2") == [] and [each.id for each in error_assessments(TRACE, "polite", "v2")] == ["failed"]
