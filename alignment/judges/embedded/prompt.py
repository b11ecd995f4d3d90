"""From a judge's instructions and a case to the tokens that the model reads."""

import math
import re
import string
from collections import Counter
from dataclasses import asdict, dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

from alignment.domain.case import Case, Passage, ToolCall
from alignment.domain.reader import attachments_in, plain_text, reply_text
from alignment.domain.scale import Kind, Scale, spelling
from alignment.errors import SamepageError
from alignment.judges.definition import EACH_PASSAGE_LINE, EACH_TOOL_LINE, GUIDANCE, PASSAGES_LINE, VARIABLE

if TYPE_CHECKING:
    from tokenizers import Tokenizer

MAX_TOKENS = 512
MAX_INSTRUCTION_TOKENS = 384
MAX_GUIDANCE_TOKENS = 128  # Each of them is taken from the trace.

_PASSAGES = "passages"
_OF_A_STEP = {EACH_TOOL_LINE: "Tool call: {{ tool_call }}", EACH_PASSAGE_LINE: "Passage: {{ passage }}"}
_SLOT = re.compile(
    f"{re.escape(PASSAGES_LINE)}|{VARIABLE.pattern.replace('inputs', 'inputs|tool_call|passage')}"
)
_NAMES = {"inputs": "request", "outputs": "reply", "tool_call": "tool call"}
_OPTION_NAMES = (*string.ascii_uppercase, *map(str, range(1, 16)))
_VERDICT_WORDS = ("yes", "no", "true", "false", "pass", "fail")
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")
_MAX_SENTENCE_TOKENS = 64
_MAX_CHARS = 16 * MAX_TOKENS  # More than the model can read, so the rest need not be tokenized.


@dataclass(frozen=True)
class EmbeddedPrompt:
    """The tokens that the model reads. `cut` names the parts that were shortened to fit."""

    tokens: list[int]
    cut: tuple[str, ...]


class Template:
    """Instructions, tokenized once. `answer_tokens` holds, for each value, the first words that mean it."""

    def __init__(self, instructions: str, scale: Scale, tokenizer: "Tokenizer") -> None:
        self._tokenizer = tokenizer
        self._unknown, self._end = tokenizer.encode("<unk>").ids  # Every encoding closes with the end token.
        self._control = set(tokenizer.get_added_tokens_decoder())
        self._gap = self._encode("...")
        for line, with_slot in _OF_A_STEP.items():
            instructions = instructions.replace(line, with_slot)
        marked = GUIDANCE.search(instructions)
        guidance = marked[1] if marked and not _SLOT.search(marked[1]) else ""
        instructions = GUIDANCE.sub("", instructions, count=1) if guidance else instructions
        ask, self.answer_tokens = self._ask(instructions, scale)
        pieces = _SLOT.split(instructions)
        self._slots = [name or _PASSAGES for name in pieces[1::2]]
        fixed = [
            f"{text} Retrieved passages:" if slot == _PASSAGES else text
            for text, slot in zip(pieces[:-1:2], self._slots, strict=True)
        ]
        if _is_unreadable(" ".join([*fixed, pieces[-1]])) or _is_unreadable(
            " ".join(map(scale.caption, scale.values))
        ):
            raise SamepageError(
                "The embedded model reads only the Latin alphabet. "
                "Write the question and its answers in English, or use another model."
            )
        self._fixed = [self._encode(text) for text in [*fixed, f"{pieces[-1]} {ask}"]]
        length = sum(map(len, self._fixed))
        if length > MAX_INSTRUCTION_TOKENS:
            raise SamepageError(
                f"The embedded model reads {MAX_TOKENS} tokens, and these instructions and their scale take "
                f"{length}. Shorten them to {MAX_INSTRUCTION_TOKENS} (about 250 words), or use another model."
            )
        told, is_whole = self._fitting(guidance, min(MAX_GUIDANCE_TOKENS, MAX_INSTRUCTION_TOKENS - length))
        self._fixed[0] = told + self._fixed[0]  # The question stays last, next to the answer.
        self._cut = [] if is_whole else ["guidance"]
        self._room = MAX_TOKENS - length - len(told) - 1

    def _fitting(self, guidance: str, room: int) -> tuple[list[int], bool]:
        """The guidance's first sentences that fit, and whether that is all of it."""
        if not guidance or _is_unreadable(guidance):
            return [], not guidance
        tokens: list[int] = []
        for sentence in _SENTENCE_END.split(f"Guidance: {' '.join(guidance.split())}"):
            more = self._encode(sentence)
            if len(tokens) + len(more) > room:
                return tokens or more[:room], False
            tokens += more
        return tokens, True

    def fill(self, case: Case) -> EmbeddedPrompt:
        """Return the case's prompt. It raises `SamepageError` for a case that the model cannot read."""
        parts = [self._read(case, slot) for slot in self._slots]
        shares = _shares([sum(map(len, sentences)) for sentences in parts], self._room)
        elsewhere = {
            token
            for slot, sentences in zip(self._slots, parts, strict=True)
            if slot != _PASSAGES
            for token in chain(*sentences)
        }
        tokens, cut = list(self._fixed[0]), list(self._cut)
        for slot, sentences, share, after in zip(self._slots, parts, shares, self._fixed[1:], strict=True):
            part = list(chain(*sentences))
            if len(part) > share:
                cut.append(_NAMES.get(slot, slot))
                part = (
                    _most_related(sentences, elsewhere, share)
                    if slot == _PASSAGES
                    else self._shorten(part, share)
                )
            tokens += part + after
        return EmbeddedPrompt([*tokens, self._end], tuple(dict.fromkeys(cut)))

    def _ask(self, instructions: str, scale: Scale) -> tuple[str, list[list[int]]]:
        if scale.kind is Kind.PASS_FAIL and scale.read("yes") is not None:
            words = [form for word in _VERDICT_WORDS for form in (word, word.title())]
            meanings = [[word for word in words if scale.read(word) == value] for value in scale.values]
            ask = "" if "yes or no" in instructions.lower() else "Answer yes or no."
            return ask, [self._single_tokens(words) for words in meanings]
        spellings = [spelling(value) for value in scale.values]
        if scale.kind is Kind.GRADES and all(word.isdigit() for word in spellings):
            numerals = [self._single_tokens([word]) for word in spellings]
            if all(numerals):
                key = "".join(
                    f"{word} = {name}. " for word, name in zip(spellings, scale.names, strict=False)
                )
                return f"{key}Answer with a number from {spellings[0]} to {spellings[-1]}.", numerals
        letters = [name for name in _OPTION_NAMES if self._single_tokens([name])][: len(scale.values)]
        options = [
            f"{letter}. {scale.caption(value)}" for letter, value in zip(letters, scale.values, strict=True)
        ]
        return f"Options: {' '.join(options)} Answer:", [self._encode(letter) for letter in letters]

    def _single_tokens(self, words: list[str]) -> list[int]:
        return [tokens[0] for tokens in map(self._encode, words) if len(tokens) == 1]

    def _read(self, case: Case, slot: str) -> list[list[int]]:
        """A part's tokens; those of the passages come sentence by sentence."""
        name = _NAMES.get(slot, slot)
        content: Any = case.passages if slot == _PASSAGES else getattr(case, slot)
        if content is None or (slot == "expectations" and not content):
            raise SamepageError(f"This trace has no {name}, which the judge reads.")
        if isinstance(content, ToolCall):
            content = {key: value for key, value in asdict(content).items() if value is not None}
        elif isinstance(content, Passage):
            content = content.text
        texts = [passage.text for passage in case.passages or ()] if slot == _PASSAGES else []
        if file := next(attachments_in(texts or content), None):
            raise SamepageError(f"The embedded model reads only text, not the {name}'s {file.kind}.")
        if slot == "expectations":
            texts = [
                f"{key.replace('_', ' ')}: {_listed(value)}"
                for key, value in sorted(case.expectations.items())
            ]
        elif slot != _PASSAGES:
            texts = [reply_text(content) if slot == "outputs" else plain_text(content)]
        texts = [_ends(" ".join(text.split())) for text in texts]
        if _is_unreadable("".join(texts)):
            raise SamepageError(
                f"The embedded model reads only the Latin alphabet, so it cannot read the {name}."
            )
        if slot == _PASSAGES:
            texts = [sentence for text in texts for sentence in _SENTENCE_END.split(text)]
        parts = [self._encode(text) for text in texts]
        return parts if any(parts) else [self._encode("(none)")]

    def _encode(self, text: str) -> list[int]:
        """Text that spells a control token, such as the end of the prompt, does not act as one."""
        text = " ".join(text.split()).encode(errors="replace").decode()  # JSON allows half a surrogate pair.
        tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        return [self._unknown if token in self._control else token for token in tokens]

    def _shorten(self, tokens: list[int], room: int) -> list[int]:
        """Keeps the start and the end, where replies conclude and conversations have their last turn."""
        tail = (room - len(self._gap)) // 3
        if tail <= 0:
            return tokens[:room]
        return tokens[: room - len(self._gap) - tail] + self._gap + tokens[-tail:]


def _most_related(sentences: list[list[int]], elsewhere: set[int], room: int) -> list[int]:
    """The sentences that share most rare words with the other parts, in their own order."""
    size = max(1, min(_MAX_SENTENCE_TOKENS, room))
    pieces = [tokens[start : start + size] for tokens in sentences for start in range(0, len(tokens), size)]
    shared = [elsewhere.intersection(piece) for piece in pieces]
    holders = Counter(chain(*shared))
    worth = [math.fsum(math.log(len(pieces) / holders[token]) for token in tokens) for tokens in shared]
    chosen = []
    for at in sorted(range(len(pieces)), key=lambda at: -worth[at]):
        if len(pieces[at]) <= room:
            chosen.append(at)
            room -= len(pieces[at])
    return [token for at in sorted(chosen) for token in pieces[at]]


def _is_unreadable(text: str) -> bool:
    """T5's vocabulary lacks other scripts, and a verdict on text that it never saw would be a guess."""
    return 2 * len(_NOT_LATIN.findall(text)) > sum(map(str.isalpha, text))


def _listed(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "; ".join(value)
    return plain_text(value)


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _MAX_CHARS else f"{text[:_MAX_CHARS]} {text[-_MAX_CHARS:]}"


def _shares(lengths: list[int], room: int) -> list[int]:
    """Short parts stay whole, and the long ones share what is left equally."""
    shares = [0] * len(lengths)
    for done, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        shares[index] = min(lengths[index], room // (len(lengths) - done))
        room -= shares[index]
    return shares
