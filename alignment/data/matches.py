"""Finding the stored trace that a file's row is about."""

from collections.abc import Iterator, Mapping, Sequence

from alignment.data.whole_traces import is_another, whole_trace_key
from alignment.domain.case import Case
from alignment.domain.digest import digest
from alignment.domain.reader import USER, Turn, read, reply_text
from alignment.domain.records import RECORD_TAG, TraceInfo
from alignment.domain.step_ids import step_id
from alignment.errors import SamepageError
from alignment.files.entries import FileEntry, content_key
from alignment.progress import Progress
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.copy_ids import earlier_experiment_ids
from alignment.store.new_traces import stored_traces, trace_id_for
from alignment.store.traces import load_cases, search, trace_info_of

_BATCH = 500


def match_by_id(store: Store, entries: Sequence[FileEntry], progress: Progress) -> dict[str, TraceInfo]:
    """Return, by entry key, the trace with the id in the file, else the one that an earlier import made."""
    found, earlier = {}, earlier_experiment_ids(store)
    for start in range(0, len(entries), _BATCH):
        batch = entries[start : start + _BATCH]
        progress("Looking for these traces", start + len(batch), len(entries))
        ids = {entry.key: _possible_ids(store, earlier, entry) for entry in batch}
        traces = stored_traces(store, [each for possible in ids.values() for each in possible])
        stored = {trace.info.trace_id: trace_info_of(trace.info) for trace in traces}
        for key, possible in ids.items():
            if trace_info := next(filter(None, map(stored.get, possible)), None):
                found[key] = trace_info
    return found


def namesakes(store: Store, entries: Sequence[FileEntry], stored: Mapping[str, TraceInfo]) -> list[FileEntry]:
    """Return the whole traces among the entries whose id is that of another trace that came here whole."""
    unlike = [
        (entry, found)
        for entry in entries
        if entry.key == whole_trace_key(entry.case.trace_id)
        and (found := stored.get(entry.key))
        and found.time_ms != entry.time_ms
        and found.trace_id == trace_id_for(store, entry.key)
    ]
    cases = load_cases(store, [found.trace_id for _, found in unlike])
    return [entry for entry, found in unlike if is_another(entry, found.time_ms, cases[found.trace_id])]


def _possible_ids(store: Store, earlier_experiments: Sequence[str], entry: FileEntry) -> list[str]:
    """Return the ids that its trace may have here. An export may have come before in another format."""
    own = entry.case.trace_id
    keys = dict.fromkeys([entry.key, *([digest(own, 0), whole_trace_key(own)] if own else [])])
    places = [None, *earlier_experiments]  # A copy keeps the ids that were made for its source.
    if step := step_id(own):  # Its trace may have come here whole, under a new id.
        wholes = (trace_id_for(store, whole_trace_key(step.trace_id), made_in=each) for each in places)
        return [own, *(str(step._replace(trace_id=each)) for each in wholes)]
    made = (trace_id_for(store, key, made_in=each) for each in places for key in keys)
    return [*([own] if own else []), *made]


def match_by_text(store: Store, entries: Sequence[FileEntry], progress: Progress) -> dict[str, TraceInfo]:
    """Return, by entry key, the one trace with its request and reply. This reads every trace."""
    wanted = {entry.key: next(_text_keys(entry.case)) for entry in entries if entry.has_content}
    candidates: dict[str, list[TraceInfo]] = {text: [] for text in wanted.values()}
    for done, trace in enumerate(search(store, spans=True) if wanted else ()):
        progress("Matching rows to traces", done, 0)
        for text in candidates.keys() & set(_text_keys(case_of(trace))):
            candidates[text].append(trace_info_of(trace.info))
    found = {}
    places: dict[str, str] = {}
    for entry in (entry for entry in entries if entry.key in wanted):
        alike = candidates[wanted[entry.key]]
        record = entry.tags.get(RECORD_TAG)
        alike = [trace for trace in alike if record and trace.tags.get(RECORD_TAG) == record] or alike
        if len(alike) > 1:
            raise SamepageError(
                f"{entry.place} has the request and reply of {len(alike)} traces, such as "
                f"{alike[0].trace_id} and {alike[1].trace_id}. Add a trace_id column to say which."
            )
        if alike:
            found[entry.key] = alike[0]
            if (first := places.setdefault(alike[0].trace_id, entry.place)) != entry.place:
                raise SamepageError(
                    f"{first} and {entry.place.lower()} match the same trace. Keep one of them."
                )
    return found


def _text_keys(case: Case) -> Iterator[str]:
    """Yield keys for the whole request, then for its last message and its fields, as spreadsheets hold it."""
    reply = content_key(reply_text(case.outputs))
    items = read(case.inputs).items
    messages = [item.content for item in items if isinstance(item, Turn) and item.role == USER]
    fields = [item.value for item in items if not isinstance(item, Turn)]
    for request in (case.inputs, *messages[-1:], *fields):
        yield digest(content_key(request), reply)
