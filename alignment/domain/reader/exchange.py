"""One request and its reply, without the repetition that chat apps send back and forth."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from operator import ne
from typing import Any

from alignment.domain.case import Case, ToolCall
from alignment.domain.reader.attachments import Attachment
from alignment.domain.reader.formats import QUESTION_KEYS
from alignment.domain.reader.items import (
    ASSISTANT,
    ROLES,
    SYSTEM,
    USER,
    Field,
    Turn,
    is_working,
    starts_question,
)
from alignment.domain.reader.messages import read, read_reply, split_reply, split_tool_calls
from alignment.domain.reader.text import items_text, plain_text, reply_text
from alignment.domain.reader.values import children, parsed, walk

_HISTORY_NAME = re.compile(r"history|messages|conversation$|transcript|turns$|dialog", re.IGNORECASE)
_CONTEXT_NAME = re.compile(f"^system|^instructions$|{_HISTORY_NAME.pattern}", re.IGNORECASE)
_QUESTION_IN_TEXT = re.compile(r"^(?:user|human): ", re.IGNORECASE | re.MULTILINE)
_ANSWER_IN_TEXT = re.compile(r"^(?:assistant|ai|bot|agent): ", re.IGNORECASE | re.MULTILINE)
_SPEAKER_IN_TEXT = re.compile(r"^(\w{1,20}):(?: |$)", re.MULTILINE)
_ASKING_KEYS = frozenset({*QUESTION_KEYS, "q", "user", "human", "customer", "request"})
_ANSWERING_KEYS = frozenset({"a", "answer", "reply", "response", "output", "assistant", "ai", "bot", "agent"})
_DEEPEST_HISTORY = 5


@dataclass(frozen=True)
class Exchange:
    """One request and its reply, which holds the `listed_calls`. If `echoed`, it repeated the request."""

    case: Case
    asked: Sequence[Turn | Field]
    answered: Sequence[Turn | Field]
    listed_calls: Sequence[ToolCall]
    settings: Sequence[Field]
    echoed: bool

    def resends(self, earlier: "Exchange") -> bool:
        """Return whether this request holds the earlier exchange as its history."""
        reply = _texts(earlier.answered)
        return bool(reply) and reply | _texts(earlier.asked[-1:]) <= self._sent

    @cached_property
    def _sent(self) -> set[str]:
        return _texts(self.asked)


def exchange_of(case: Case) -> Exchange:
    request, reply = read(case.inputs), read_reply(case.outputs)
    repeated, new = split_reply(reply)
    sent = _texts(request.items) if repeated else set()
    echoed = bool(sent & _texts(repeated))
    asked = request.items
    if not echoed:  # A dialogue that the app wrote is all reply.
        new = reply.items
    elif not _texts(repeated) <= sent:  # The app kept the history itself, so only its reply has it.
        in_reply = _texts(repeated)
        asked = repeated + [item for item in asked if isinstance(item, Field) or _text(item) not in in_reply]
    answered, calls = split_tool_calls(new)
    return Exchange(case, asked, answered, calls, request.settings + reply.settings, echoed)


def preview(case: Case, chars: int = 160) -> str:
    """Return one line on the turn: the user's latest message, else the request, else the reply."""
    asked = exchange_of(case).asked
    latest = asked[_latest(asked) :]
    turns = [item for item in latest if isinstance(item, Turn)]
    spoken = [turn for turn in turns if turn.role == USER] or [turn for turn in turns if turn.role != SYSTEM]
    fields = [item for item in latest if isinstance(item, Field) and not _CONTEXT_NAME.search(item.name)]
    texts = [
        plain_text(turn.content) for turn in sorted(spoken, key=lambda t: isinstance(t.content, Attachment))
    ]
    if not texts:
        texts = [plain_text(each.value) for each in fields if each.name in QUESTION_KEYS]
        others = (each for each in fields if each.name not in QUESTION_KEYS)
        texts.append(items_text([each for each in others if not (texts and _is_history(each))]))
    lists = (item.value for item in latest if isinstance(item, Field) and isinstance(item.value, list))
    text = " ".join(texts).strip() or plain_text(next(filter(None, lists), [None])[-1])
    text = text or reply_text(case.outputs) or items_text(asked)
    if _ANSWER_IN_TEXT.search(text):
        text = _QUESTION_IN_TEXT.split(text)[-1]
    if case.tool_call or case.passage:
        step = case.tool_call.name if case.tool_call else f"Passage {(case.passage_at or 0) + 1}"
        text = f"{step} · {text}"
    line = " ".join(text[: 4 * chars].split())
    return line if len(line) <= chars else f"{line[:chars]}…"


def holds_history(case: Case) -> bool:
    """Return whether its request, or the copy of it in its reply, has earlier turns of a conversation."""
    asked = exchange_of(case).asked
    return sum(map(starts_question, asked)) > 1 or any(map(_is_history, asked))


def unrepeated(conversation: Sequence[Exchange]) -> Iterator[Exchange]:
    """Drop resent history from each request. A user who repeats a question has still asked it again."""
    earlier: set[str] = set()
    last_reply: list[str] = []
    for exchange in _without_listed_history(conversation):
        latest = _latest(exchange.asked)
        unseen = [
            item
            for place, item in enumerate(exchange.asked)
            if place >= latest or isinstance(item, Field) or _text(item) not in earlier
        ]
        new = (_cut(item, last_reply) if _is_history(item) else item for item in unseen)
        yield replace(exchange, asked=[item for item in new if item])
        for item in (*unseen, *exchange.answered):
            earlier.add(plain_text(item.value).strip() if isinstance(item, Field) else _text(item))
        for call in exchange.listed_calls:
            earlier |= {plain_text(call.arguments).strip(), plain_text(call.result).strip()}
        earlier.update(last_reply := _reply_texts(exchange))


def lists_history(conversation: Sequence[Case]) -> bool:
    """Return whether a request resends earlier turns as a flat list of texts, which no one turn can show."""
    exchanges = list(map(exchange_of, conversation))
    return any(map(ne, exchanges, _without_listed_history(exchanges)))


def other_calls(calls: Sequence[ToolCall], shown: Sequence[ToolCall]) -> list[ToolCall]:
    """Return the calls that are not among the `shown` ones, each of which accounts for one."""
    left = Counter((call.name, plain_text(call.arguments)) for call in shown)
    others = []
    for call in calls:
        left[key := (call.name, plain_text(call.arguments))] -= 1
        if left[key] < 0:
            others.append(call)
    return others


def _text(turn: Turn) -> str:
    return plain_text(turn.content).strip()


def _texts(items: Sequence[Turn | Field]) -> set[str]:
    return {_text(item) for item in items if isinstance(item, Turn)}


def _latest(asked: Sequence[Turn | Field]) -> int:
    """Return where the user's latest message starts."""
    return max((place for place, item in enumerate(asked) if starts_question(item)), default=0)


def _without_listed_history(conversation: Sequence[Exchange]) -> Iterator[Exchange]:
    """Yield each exchange without the earlier turns that it lists as texts, under whatever name.

    Passages and options may repeat an earlier text too, so a question counts only beside its own reply, or
    in a field that collects every question.
    """
    questions = [_questions(exchange.asked) for exchange in conversation]
    collecting = _collecting_questions(conversation, questions)
    earlier: set[tuple[str, str]] = set()
    for exchange, own in zip(conversation, questions, strict=True):
        asked: list[Turn | Field] = []
        for item in exchange.asked:
            if isinstance(item, Turn) or _is_history(item):
                asked.append(item)
                continue
            value = parsed(item.value)
            rest = [] if earlier and item.name in collecting else _unlisted(value, earlier, own)
            if rest == value:
                asked.append(item)
            elif rest:
                asked.append(replace(item, value=rest))
        yield replace(exchange, asked=asked)
        earlier.update(product(own, _reply_texts(exchange)))


def _collecting_questions(conversation: Sequence[Exchange], questions: Sequence[set[str]]) -> set[str]:
    """Return the fields that list just the questions so far, in every later turn. One turn shows too few."""
    names = [
        {
            item.name
            for item in exchange.asked
            if isinstance(item, Field) and _is_texts(texts := parsed(item.value)) and len(texts) == count
            if all(_forms(text) & asked for text, asked in zip(texts, questions, strict=False))
        }
        for count, exchange in enumerate(conversation[1:], 1)
    ]
    return set.intersection(*names) if len(names) > 1 else set()


def _unlisted(value: Any, earlier: set[tuple[str, str]], questions: set[str], depth: int = 0) -> Any:
    """Drop from a list of texts each `earlier` question that stands beside its reply."""
    if isinstance(value, dict) and depth < _DEEPEST_HISTORY:
        return {name: _unlisted(each, earlier, questions, depth + 1) for name, each in value.items()}
    if not _is_texts(value):
        return value
    kept: list[str] = []
    for text in value:
        before, forms = _forms(kept[-1]) if kept else set(), _forms(text)
        # A list may have the newest first, but this turn's own question is never history.
        if earlier.isdisjoint([*product(before, forms), *product(forms - questions, before)]):
            kept.append(text)
        else:
            kept.pop()
    return kept


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _forms(text: str) -> set[str]:
    """Return a listed text as it stands, and without the name of its speaker."""
    return {text.strip(), _SPEAKER_IN_TEXT.sub("", text, count=1).strip()}


def _questions(asked: Sequence[Turn | Field]) -> set[str]:
    """Return the texts of a request that may be what its user wrote."""
    fields = [item for item in asked if isinstance(item, Field)]
    values = [each.value for each in fields if each.name in _ASKING_KEYS] or [each.value for each in fields]
    last = (value[-1] if isinstance(value, list) and value else value for value in values)
    return {*_texts(asked[_latest(asked) :]), *(text.strip() for text in last if isinstance(text, str))} - {
        ""
    }


def _is_history(item: Turn | Field) -> bool:
    """Return whether it is an earlier reply, or a list or text in which the app wrote the chat down."""
    value = item.value if isinstance(item, Field) else item.content
    if isinstance(item, Field) and _HISTORY_NAME.search(item.name):
        return bool(value)
    if isinstance(item, Turn) and (item.role == ASSISTANT or is_working(item)):
        return not is_working(item)
    is_bare_list = isinstance(item, Turn) and item.role is None and isinstance(value, list)
    return is_bare_list or any(map(_looks_like_chat, walk(parsed(value))))


def _looks_like_chat(value: Any) -> bool:
    """Return whether it has lines with speakers, a pair of texts, a message, or a question and answer."""
    if isinstance(value, str):
        speakers = _SPEAKER_IN_TEXT.findall(value)
        takes_turns = len(set(speakers)) == 2 and len(speakers) > 2 and all(map(ne, speakers, speakers[1:]))
        return takes_turns or bool(_ANSWER_IN_TEXT.search(value))
    if isinstance(value, dict):
        return any(item and _HISTORY_NAME.search(str(name)) for name, item in value.items())
    return any(map(_is_earlier_turn, children(value)))


def _is_earlier_turn(value: Any) -> bool:
    if isinstance(value, dict):
        is_reply = any(
            ROLES.get(each.lower()) == ASSISTANT for each in value.values() if isinstance(each, str)
        )
        return is_reply or not (_ASKING_KEYS.isdisjoint(value) or _ANSWERING_KEYS.isdisjoint(value))
    return _is_texts(value) and len(value) == 2


def _reply_texts(exchange: Exchange) -> list[str]:
    """Return the reply as an app may keep it in its history: whole, or only the longest of its fields."""
    texts = [
        each.value for each in exchange.answered if isinstance(each, Field) and isinstance(each.value, str)
    ]
    forms = reply_text(exchange.case.outputs).strip(), max(texts, key=len, default="").strip()
    return list(filter(None, dict.fromkeys(forms)))


def _cut(item: Turn | Field, last_reply: Sequence[str]) -> Turn | Field | None:
    """Return the history without all up to the previous reply, or None if nothing is left."""
    if isinstance(item, Turn) and item.role == ASSISTANT:
        return item
    value = item.value if isinstance(item, Field) else item.content
    rests = (_rest(parsed(value), reply) for reply in last_reply)
    if (rest := next((each for each in rests if each != parsed(value)), value)) is value:
        return item
    if not rest:
        return None
    return replace(item, value=rest) if isinstance(item, Field) else replace(item, content=rest)


def _rest(value: Any, reply: str, depth: int = 0) -> Any:
    def holds_reply(turn: Any) -> bool:
        return any(isinstance(each, str) and each.rstrip().endswith(reply) for each in walk(turn))

    if isinstance(value, str):
        return _after(value, reply)
    if isinstance(value, dict) and depth < _DEEPEST_HISTORY:
        return {name: _rest(each, reply, depth + 1) for name, each in value.items()}
    if isinstance(value, list):
        ends = [
            at
            for at, each in enumerate(value)
            if holds_reply(each) or plain_text(each).rstrip().endswith(reply)
        ]
        return value[ends[-1] + 1 :] if ends else value
    return value


def _after(text: str, reply: str) -> str:
    """Return what follows the reply, where a line ends with it."""
    if reply not in text:
        return text
    ends = [found.end() for found in re.finditer(f"{re.escape(reply)}[ \t]*$", text, re.MULTILINE)]
    return text[ends[-1] :].strip() if ends else text
