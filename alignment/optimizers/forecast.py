"""What an optimizer is likely to use, before it runs."""

from dataclasses import dataclass
from math import ceil

from alignment.domain.case import Part
from alignment.judges.definition import VARIABLE, Definition
from alignment.judges.embedded.prompt import MAX_TOKENS
from alignment.judges.usage import CHARS_A_TOKEN
from alignment.optimizers.learned_text import room_for_learning

_FRAME_CHARS = 1200  # What MLflow adds to each verdict's request, its schema included.
_TOOLS_FRAME_CHARS = 9400  # The same for a judge of the whole trace, which is also sent MLflow's tools.
_CALLS_WITH_TOOLS = 3  # To list the spans, to read some, and to answer. Each sends all that came before.
_VERDICT_TOKENS = 90
_REASON_CHARS = 200
_REWRITE_CHARS = 2400  # Instructions as a strong model rewrites them for GEPA.


@dataclass(frozen=True)
class Calls:
    count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Forecast:
    """The calls to each model, beyond the original judge's verdicts on the teach side.

    `added_tokens` is how much longer each of the aligned judge's requests is likely to be.
    """

    judge: Calls = Calls()
    reflection: Calls = Calls()
    embedding: Calls = Calls()
    added_tokens: int = 0


def foresee(optimizer: str, definition: Definition, labels: int, case_chars: int) -> Forecast:
    """Forecast learning from `labels` traces, of which the judge reads `case_chars` characters each."""
    from alignment.optimizers.guidelines import case_selection, checking

    own = len(definition.instructions)
    record = case_chars + _REASON_CHARS

    def verdicts(count: int, added: int) -> Calls:
        return foresee_verdicts(definition, count, case_chars + added)

    match optimizer:
        case "guidelines":
            added, checked = room_for_learning(case_chars), min(labels, checking.CASES_CHECKED)
            studied = min(labels * (record + _REASON_CHARS), case_selection.chars_to_read(definition))
            checks = verdicts(2 * checked, added // 2)  # With a score alone, then with guidelines too.
            return Forecast(checks, _calls(1, 2000 + own + studied, 600), Calls(), _tokens(added))
        case "memalign":
            batches = ceil(labels / 50)
            reflection = _calls(batches, 1500 + own + labels * record // max(batches, 1), 600)
            embedding = Calls(ceil(labels / 100), _tokens(labels * case_chars))
            return Forecast(Calls(), reflection, embedding, _tokens(5 * record + 1500 * batches))
        case "gepa":
            reflection = _calls(8, 1200 + own + _REWRITE_CHARS + 3 * record, _tokens(_REWRITE_CHARS))
            return Forecast(
                verdicts(3 * labels, _REWRITE_CHARS), reflection, Calls(), _tokens(_REWRITE_CHARS)
            )
        case "simba":
            reflection = _calls(20, 6000 + own + 3 * record, 400)
            return Forecast(verdicts(400 + 3 * labels, 2 * record), reflection, Calls(), _tokens(3 * record))
    return Forecast()


def foresee_verdicts(definition: Definition, count: int, case_chars: int) -> Calls:
    chars = len(definition.instructions) + case_chars
    if definition.is_embedded:  # It has no frame and writes nothing, and its prompt is cut to fit.
        return Calls(count, count * min(_tokens(chars), MAX_TOKENS))
    # Passages and tool calls are stored as `{{ trace }}` too, but are sent in the request.
    if Part.TRACE in definition.reads and "trace" in VARIABLE.findall(definition.instructions):
        return _calls(count * _CALLS_WITH_TOOLS, _TOOLS_FRAME_CHARS + chars, _VERDICT_TOKENS)
    return _calls(count, _FRAME_CHARS + chars, _VERDICT_TOKENS)


def _calls(count: int, chars_each: int, output_tokens_each: int) -> Calls:
    return Calls(count, _tokens(count * chars_each), count * output_tokens_each)


def _tokens(chars: int) -> int:
    return ceil(chars / CHARS_A_TOKEN)
