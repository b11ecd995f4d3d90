"""What the writer of guidelines reads: every teach label that its context holds, cut to what matters."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from alignment.domain.case import Part
from alignment.domain.scale import Scale
from alignment.judges.definition import Definition
from alignment.judges.models import catalogue_entry
from alignment.optimizers.case_text import cut, fair_shares, parts_of
from alignment.optimizers.guidelines.drafts import Judged, in_turn

_USUAL_CONTEXT = 128_000  # Tokens, for a model that is not in MLflow's catalogue.
_CHARS_A_CONTEXT_TOKEN = 2  # Half of the context, in English. The rest is for thinking, and denser text.
_MOST_CHARS = 400_000
_LEAST_CHARS_A_CASE = 800  # With less, it is better to read fewer cases.
_FRAME_CHARS = 100  # A case's heading and the titles of its lines.
_THOUGHT_CHARS = 300
_EVIDENCE = ("Passages", "Tool calls")
_SENTENCE = re.compile(r".{1,300}?(?:[.!?]\s|[。！？]|$)|.{1,300}\s|.{1,300}")
_GAP = " … "


def chars_to_read(writer: Definition) -> int:
    """Return how many characters of cases the writer's model is given."""
    context = (catalogue_entry(writer.model) or {}).get("max_input_tokens") or _USUAL_CONTEXT
    return int(min(context * _CHARS_A_CONTEXT_TOKEN, _MOST_CHARS))


def cases_to_read(
    judged: Sequence[Judged], scale: Scale, reads: frozenset[Part], chars: int
) -> list[tuple[Judged, str]]:
    """Return the cases that fit in `chars`, each with its text. Like labels are side by side."""
    chosen: list[tuple[Judged, dict[str, str]]] = []
    left = chars
    for case in _by_worth(judged, scale):
        parts = _parts(case, reads)
        left -= min(_FRAME_CHARS + sum(map(len, parts.values())), _LEAST_CHARS_A_CASE)
        if left < 0 and len(chosen) >= 2:
            break
        chosen.append((case, parts))
    chosen.sort(key=lambda each: scale.rank(each[0].example.value))
    whole = [sum(map(len, parts.values())) for _, parts in chosen]
    sizes = fair_shares(whole, chars - _FRAME_CHARS * len(chosen))
    return [(case, _text(case, parts, size)) for (case, parts), size in zip(chosen, sizes, strict=True)]


def bearing_on(evidence: str, reply: str, chars: int) -> str:
    """Return the sentences of `evidence` that share most words with the reply's, within `chars`, in order."""
    if len(evidence) <= chars:
        return evidence
    sentences, claims = _SENTENCE.findall(evidence), _SENTENCE.findall(reply)
    if not claims:
        return cut(evidence, chars)
    # Chinese and Japanese have no spaces, so each of their characters counts as a word.
    words = HashingVectorizer(
        token_pattern=r"[^\W\u3040-\u9fff]+|\w", n_features=2**16, binary=True, norm=None
    )
    vectors = TfidfTransformer().fit_transform(words.transform(sentences + claims))
    likeness = (vectors[: len(sentences)] @ vectors[len(sentences) :].T).max(axis=1).toarray().ravel()
    chosen, left = set[int](), chars - len(_GAP)
    for place in np.argsort(-likeness, kind="stable"):
        if (size := len(sentences[place]) + len(_GAP)) <= left:
            chosen.add(int(place))
            left -= size
        elif not chosen:
            return cut(sentences[place], chars)
    text = "".join(sentence if place in chosen else "\0" for place, sentence in enumerate(sentences))
    return re.sub(" ?\0+", _GAP, text).strip()


def _by_worth(judged: Sequence[Judged], scale: Scale) -> list[Judged]:
    """Two mistakes to each agreement, every kind of them in turn, and explained ones first."""
    kinds: dict[object, list[Judged]] = defaultdict(list)
    for case in sorted(judged, key=lambda c: (not c.example.rationales, -c.miss(scale, c.answer.value))):
        kinds[case.example.value, case.answer.value].append(case)
    mixed = in_turn(kinds.values())
    wrong, right = [c for c in mixed if c.is_mistake], [c for c in mixed if not c.is_mistake]
    return in_turn([wrong[::2], right, wrong[1::2]])


def _parts(case: Judged, reads: frozenset[Part]) -> dict[str, str]:
    thought = cut(case.answer.rationale, _THOUGHT_CHARS) if case.is_mistake else ""
    reasons = " ".join(" ".join(case.example.rationales).split())
    return parts_of(case.example.judge_input, reads) | {"thought": thought, "reasons": reasons}


def _text(case: Judged, parts: dict[str, str], chars: int) -> str:
    reply = parts.get("Reply") or parts.get("Conversation") or parts.get("Request", "")
    sizes = fair_shares([*map(len, parts.values())], chars)
    fitted = {
        title: bearing_on(text, reply, size) if title in _EVIDENCE else cut(text, size)
        for (title, text), size in zip(parts.items(), sizes, strict=True)
    }
    thought, reasons = fitted.pop("thought"), fitted.pop("reasons")
    lines = [f"{title}: {text}" for title, text in fitted.items()]
    lines += [f"The judge's verdict: {case.answer.value}. {thought}"] * case.is_mistake
    lines.append(f"The right verdict: {case.example.value}. {reasons}")
    return "\n".join(line.strip() for line in lines)
