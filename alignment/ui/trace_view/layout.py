"""Arranges a trace so that what its judge reads comes first, and the rest is folded away."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from html import escape
from itertools import groupby

from alignment.domain.case import Case, Part, Passage, Step, ToolCall
from alignment.domain.reader import (
    ASSISTANT,
    HOSTED,
    REASONING,
    SYSTEM,
    USER,
    Exchange,
    Field,
    Turn,
    attachments_in,
    exchange_of,
    is_working,
    items_text,
    other_calls,
    searches_in,
    starts_question,
    unrepeated,
)
from alignment.ui.trace_view.media import with_attachments
from alignment.ui.trace_view.text import line_count
from alignment.ui.trace_view.values import (
    absent,
    error_html,
    fields_html,
    fold,
    items_html,
    passage_html,
    settings_html,
    tool_call_html,
    value_html,
)

_UNREAD = "The judge does not read this"
_MAX_INDENT = 6
_SHORT_REPLY_LINES = 12
_STEP_KINDS = {
    "AGENT": "Agent",
    "CHAT_MODEL": "Model",
    "EMBEDDING": "Embedding",
    "GUARDRAIL": "Safety check",
    "LLM": "Model",
    "MEMORY": "Memory",
    "RERANKER": "Ranking",
    "RETRIEVER": "Search",
    "TOOL": "Tool",
}
_EXPECTATIONS = {"expected_response": "Reference answer"}

_NOT_DOWNLOADED = error_html(
    "This trace could not be downloaded",
    "Its contents are missing, or are kept where the app cannot read them.",
)
_SWITCH = (
    '<details class="t-switch"><summary><span class="t-when-closed">Show exact text</span>'
    '<span class="t-when-open">Show formatted text</span></summary></details>'
)


def trace_html(case: Case, reads: Collection[Part], earlier: Sequence[Case] = ()) -> str:
    """Return the trace as safe HTML for `TRACE_CSS`. `earlier` is the conversation so far, oldest first."""
    exchanges = [exchange_of(each) for each in (*earlier, case)]
    *before, last = exchanges
    if Part.CONVERSATION in reads:
        body = "".join(_turn(each) + _evidence(each, reads) for each in unrepeated(exchanges))
    else:
        body = _earlier([each for each in before if not last.resends(each)]) + _single(last, reads)
        exchanges = [last]
    body += settings_html([setting for each in exchanges for setting in each.settings])
    return _framed(body, (*earlier, case))


def pair_html(case: Case) -> str:
    """Return a request with its two replies side by side, and nothing of how they were made."""
    exchanges = {name: exchange_of(replace(case, outputs=reply)) for name, reply in case.outputs.items()}
    asked = _request(exchange_of(replace(case, outputs=None)).asked, fold_history=True)
    replies = "".join(
        _section(f"Reply {escape(name)}", _reply(exchanges[name]), "t-reply") for name in sorted(exchanges)
    )
    body = _section("Request", asked, "t-request") + f'<div class="t-columns t-either">{replies}</div>'
    return _framed(body, [case])


def _framed(body: str, cases: Sequence[Case]) -> str:
    switch = _SWITCH if 'class="t-formatted"' in body else ""
    html = f'<div class="trace"><div class="t-bar">{switch}</div>{with_attachments(body, cases)}</div>'
    return html.encode(errors="replace").decode()  # Half of a surrogate pair cannot be sent or saved.


def evidence_html(case: Case, reads: Collection[Part]) -> str:
    """Return what a reply rests on, for a screen that shows the request and the reply itself."""
    body = with_attachments(_evidence(exchange_of(case), reads), [case])
    return body and f'<div class="trace">{body}</div>'.encode(errors="replace").decode()


def _section(title: str, body: str, kind: str, note: str = "") -> str:
    aside = f' <span class="t-note">{note}</span>' if note else ""
    heading = f'<div class="t-title">{title}{aside}</div>'
    return f'<div class="t-section {kind}" role="group" aria-label="{title}">{heading}{body}</div>'


def _earlier(exchanges: Sequence[Exchange]) -> str:
    if not exchanges:
        return ""
    body = "".join(map(_turn, unrepeated(exchanges)))
    return fold(f"Earlier in this conversation ({len(exchanges):,})", body, note=_UNREAD)


def _turn(exchange: Exchange) -> str:
    if not exchange.case.is_downloaded:
        return _NOT_DOWNLOADED
    asked = _section("User", _request(exchange.asked), "t-request")
    return asked + _section("Assistant", _reply(exchange), "t-reply") + _workings(exchange)


def _single(exchange: Exchange, reads: Collection[Part]) -> str:
    if not exchange.case.is_downloaded:
        return _NOT_DOWNLOADED
    reads_reply = Part.REPLY in reads or Part.TRACE in reads
    reads_request = Part.REQUEST in reads or Part.TRACE in reads or (reads_reply and exchange.echoed)
    asked = _request(exchange.asked, fold_history=True)
    spoken = _spoken(exchange)
    is_short = line_count(items_text(spoken)) <= _SHORT_REPLY_LINES and not any(map(_has_file, spoken))
    kind = "t-reply t-stays" if is_short else "t-reply"
    reply = _section("Reply", _reply(exchange), kind, "" if reads_reply else _UNREAD)
    request = _section("Request", asked, "t-request", "" if reads_request else _UNREAD)
    return request + _step_to_judge(exchange.case) + _evidence(exchange, reads, reply) + _workings(exchange)


def _step_to_judge(case: Case) -> str:
    """One tool call, with what its judge is told of the work before it, or one passage."""
    if case.tool_at is not None:
        at, calls = case.tool_at, case.tool_calls
        card = _cards([tool_call_html(calls[at])], at)
        html = _section(f"Tool call {at + 1:,} of {len(calls):,}", card, "t-judged", "Judge this one")
        return html + (_section("Calls before it", _tool_cards(calls[:at]), "t-tools") if at else "")
    if case.passage_at is not None and case.passages:
        at, passages = case.passage_at, case.passages
        card = _cards([_passage_card(passages[at])], at)
        return _section(f"Passage {at + 1:,} of {len(passages):,}", card, "t-judged", "Judge this one")
    return ""


def _request(items: Sequence[Turn | Field], *, fold_history: bool = False) -> str:
    """In a long chat the latest question, and the exchange before it, stay in view."""
    questions = [place for place, item in enumerate(items) if starts_question(item)]
    if not fold_history or len(questions) < 3:
        return _messages(items, USER) or absent("No request was recorded.")
    older = [item for item in items[: questions[-2]] if isinstance(item, Turn)]
    fields = [item for item in items[: questions[-2]] if isinstance(item, Field)]
    count, files = sum(not turn.continued for turn in older), sum(map(_has_file, older))
    note = f"With {files:,} attached {'file' if files == 1 else 'files'}" if files else ""
    history = fold(f"Earlier messages ({count:,})", items_html(older, main=True), note=note)
    return history + _messages([*fields, *items[questions[-2] :]], None)


def _messages(items: Sequence[Turn | Field], voice: str | None) -> str:
    """The model's use of tools is folded, unless it brought a file or is all that there is."""
    spoken = [item for item in items if isinstance(item, Turn) and not is_working(item)]
    if any(turn.role not in (USER, SYSTEM, None) or turn.name for turn in spoken):
        voice = None

    def is_folded(item: Turn | Field) -> bool:
        return bool(spoken) and isinstance(item, Turn) and is_working(item) and not _has_file(item)

    runs = (
        (folded, items_html(list(run), main=True, voice=voice)) for folded, run in groupby(items, is_folded)
    )
    return "".join(fold("The assistant’s work", html) if folded else html for folded, html in runs)


def _has_file(item: Turn | Field) -> bool:
    return any(attachments_in(item.value if isinstance(item, Field) else item.content))


def _is_aside(item: Turn | Field) -> bool:
    return isinstance(item, Turn) and item.role in (REASONING, HOSTED)


def _spoken(exchange: Exchange) -> list[Turn | Field]:
    return [item for item in exchange.answered if not _is_aside(item)]


def _workings(exchange: Exchange) -> str:
    """Reasoning and the provider's own tools, which the app's user did not see."""
    return items_html(list(filter(_is_aside, exchange.answered)), main=False)


def _reply(exchange: Exchange) -> str:
    html = items_html(_spoken(exchange), main=True, voice=ASSISTANT)
    if exchange.case.error:
        return html + error_html("The app failed", exchange.case.error)
    return html or absent("No reply was recorded.")


def _evidence(exchange: Exchange, reads: Collection[Part], reply: str = "") -> str:
    """What the reply rests on, beside it where one is given, and how it came about, below."""
    case, whole = exchange.case, Part.TRACE in reads
    beside = below = ""
    if Part.EXPECTATIONS in reads and (case.expectations or reply):
        fields = [Field(_EXPECTATIONS.get(name, name), value) for name, value in case.expectations.items()]
        expected = fields_html(fields, main=True) or absent("Nothing was recorded.")
        beside += _section("What was expected", expected, "t-expected")
    if Part.PASSAGES in reads or (whole and case.passages is not None):
        beside += _section("Passages found", _passages(case), "t-passages")
    elif case.passages:
        below += fold(f"Passages found ({len(case.passages):,})", _passages(case), note=_UNREAD)
    below = _tools(exchange, reads) + below
    if whole and case.steps:
        below += _section("Every step", "".join(map(_step, case.steps)), "t-steps")
    if reply and beside:
        return f'<div class="t-columns">{reply}<div class="t-beside">{beside}</div></div>{below}'
    return reply + beside + below


def _tools(exchange: Exchange, reads: Collection[Part]) -> str:
    """A judge reads the calls that the reply lists. It finds the others only by reading every step."""
    in_reply, recorded = exchange.listed_calls, exchange.case.tool_calls
    if (at := exchange.case.tool_at) is not None:
        later = recorded[at + 1 :]
        title, is_read = f"Calls after it ({len(later):,})", Part.TOOLS in reads
        cards = _cards(list(map(tool_call_html, later)), at + 1)
        html = _section(title, cards, "t-tools") if is_read else fold(title, cards, note=_UNREAD)
        return (html if later else "") + _offered(exchange.case)
    if Part.TRACE in reads or Part.TOOLS in reads:
        shown, folded = [*recorded, *other_calls(in_reply, recorded)], []
    elif Part.REPLY in reads:
        shown, folded = list(in_reply), other_calls(recorded, in_reply)
    else:
        shown, folded = [], [*recorded, *other_calls(in_reply, recorded)]
    html = _section("Tools used", _tool_cards(shown), "t-tools") if shown else ""
    if Part.TOOLS in reads and Part.CONVERSATION not in reads:
        html = html or _section("Tools used", absent("No use of a tool was recorded."), "t-tools")
        html += _offered(exchange.case)
    if folded:
        title = f"{'Other tools' if shown else 'Tools'} used ({len(folded):,})"
        html += fold(title, _tool_cards(folded), note=_UNREAD)
    return html


def _offered(case: Case) -> str:
    offered = case.tools_offered
    return fold(f"Tools on offer ({len(offered):,})", value_html(offered)) if offered else ""


def _tool_cards(calls: Sequence[ToolCall]) -> str:
    return _cards(list(map(tool_call_html, calls)))


def _cards(cards: Sequence[str], before: int = 0) -> str:
    numbered = f' style="counter-reset: card {before}"' if before else ""
    return f'<ol class="t-cards"{numbered}>{"".join(cards)}</ol>'


def _passages(case: Case) -> str:
    if case.passages is None:
        if any(step.kind == "RETRIEVER" and step.error for step in case.steps):
            return absent("The search failed.")
        was_searched = searches_in(case.steps)
        return absent(
            "What the search found was not recorded." if was_searched else "No search was recorded."
        )
    if not case.passages:
        return absent("The search found nothing.")
    return _cards(list(map(_passage_card, case.passages)))


def _passage_card(passage: Passage) -> str:
    name = f'<div class="t-name" dir="auto">{escape(passage.source or "Passage")}</div>'
    return f"<li>{name}{passage_html(passage.text)}</li>"


def _step(step: Step) -> str:
    parts = [("Given", step.inputs), ("Result", step.outputs)]
    body = "".join(
        f'<div><div class="t-label">{title}</div>{value_html(value)}</div>'
        for title, value in parts
        if value is not None
    )
    if step.error:
        body += error_html("Failed", step.error)
    body += settings_html([Field(name, value) for name, value in step.details.items()], "About this step")
    took = None if step.seconds is None else f"{step.seconds:.2f} s"
    note = " · ".join(filter(None, [_STEP_KINDS.get(step.kind), took, step.error and "Failed"]))
    kind = f"t-depth-{min(step.depth, _MAX_INDENT)}{' t-failed' if step.error else ''}"
    return fold(step.name, body or absent("Nothing was recorded."), note=note, kind=kind)
