"""Failure modes: named groups of the experts' notes. One run holds them all, with a file for each change."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from alignment.discovery.notes import OpenAnswers, note_key
from alignment.domain.label import Label, rater_key
from alignment.errors import SamepageError
from alignment.stats.wording import counted
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.locks import work_lock

MAX_NAME_CHARS = 100
MAX_MODES = 100

_KIND = "failure_modes"
_NEWEST = "newest"
_QUIET_NOTES = 20  # A rule of thumb: this many with nothing new suggest that the common modes are known.


@dataclass(frozen=True)
class FailureMode:
    """A named group of notes, given by their keys. It is `proposed_by` a model until a person accepts it.

    A proposal that `extends` another mode offers further notes for that one.
    """

    id: str
    name: str
    notes: tuple[str, ...] = ()
    proposed_by: str = ""
    extends: str = ""
    judge: str = ""

    def notes_among(self, notes: Iterable[Label]) -> list[Label]:
        keys = set(self.notes)
        return [note for note in notes if note_key(note) in keys]


@dataclass(frozen=True)
class _StoredModes:
    modes: tuple[FailureMode, ...]


def failure_modes(store: Store) -> list[FailureMode]:
    """Return the modes, accepted and proposed, in the order in which they were made."""
    record = _record(store)
    return list(runs.read(store, record, record.tags[_NEWEST], _StoredModes).modes) if record else []


def modes_by_trace(store: Store, notes: Sequence[Label]) -> dict[str, dict[str, list[str]]]:
    """Return, by trace id and accepted mode, the raters whose notes are in that mode."""
    found: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for mode in failure_modes(store) if notes else ():
        for note in () if mode.proposed_by else mode.notes_among(notes):
            found[note.trace_id].setdefault(mode.name, []).append(rater_key(note.rater))
    return found


def ungrouped(notes: Iterable[Label], modes: Iterable[FailureMode]) -> list[Label]:
    """Return the notes that are in no accepted mode."""
    grouped = {key for mode in modes if not mode.proposed_by for key in mode.notes}
    return [note for note in notes if note_key(note) not in grouped]


def modes_found(answers: OpenAnswers, modes: Sequence[FailureMode]) -> list[int]:
    """Return how many accepted modes had come up after each note, in the order of writing."""
    keys = {mode.id: set(mode.notes) for mode in modes if not mode.proposed_by}
    found: set[str] = set()
    counts = []
    for note in answers.notes:
        found |= {mode_id for mode_id, members in keys.items() if note_key(note) in members}
        counts.append(len(found))
    return counts


def curve_sentence(answers: OpenAnswers, modes: Sequence[FailureMode]) -> str:
    """Return whether more reading is likely to find more. A note in no mode may be a new one."""
    found = modes_found(answers, modes)
    if loose := ungrouped(answers.notes[-_QUIET_NOTES:], modes):
        return f"Too early to tell. First group the newest {counted(len(loose), 'note')}."
    quiet = found.count(found[-1]) - 1
    if quiet >= _QUIET_NOTES:
        return f"The last {quiet:,} notes brought no new mode, so more reading may find little."
    return f"A new mode came up within the last {counted(quiet + 1, 'note')}. More reading may find others."


def group_notes(store: Store, name: str, keys: Collection[str]) -> None:
    """Add the notes to the mode of this name, which is made if there is none. A note can be in several."""
    group_imported(store, {name: keys})


def group_imported(store: Store, keys_by_mode: Mapping[str, Collection[str]]) -> None:
    """Do `group_notes` for each mode of an imported file, in one change."""
    with _editing(store) as modes:
        for name, keys in keys_by_mode.items():
            _join(modes, new_mode(name, keys))


def forget_notes(store: Store, keys: Collection[str]) -> None:
    """Take notes that no longer exist out of the modes. A mode that had no others goes with them."""
    if any(key in keys for mode in failure_modes(store) for key in mode.notes):
        with _editing(store) as modes:
            for mode in list(modes.values()):
                modes[mode.id] = left = _without(mode, keys)
                if mode.notes and not (left.notes or left.judge):
                    del modes[mode.id]


def remove_note(store: Store, mode_id: str, key: str) -> None:
    with _editing(store) as modes:
        modes[mode_id] = _without(modes[mode_id], {key})


def rename_mode(store: Store, mode_id: str, name: str) -> None:
    """Rename the mode and accept it. Given the name of another mode, the two become one."""
    with _editing(store) as modes:
        mode = replace(modes[mode_id], name=checked_mode_name(name), proposed_by="", extends="")
        del modes[mode_id]
        _join(modes, mode)


def accept_mode(store: Store, mode_id: str) -> None:
    modes = _ModesById({mode.id: mode for mode in failure_modes(store.fresh())})
    rename_mode(store, mode_id, modes.get(modes[mode_id].extends, modes[mode_id]).name)


def delete_mode(store: Store, mode_id: str) -> None:
    """Delete the mode or proposal. Its notes stay, and so does a judge made from it."""
    with _editing(store) as modes:
        modes.pop(mode_id, None)


def link_judge(store: Store, mode_id: str, judge: str) -> None:
    with _editing(store) as modes:
        modes[mode_id] = replace(modes[mode_id], judge=judge)


def set_proposals(store: Store, proposals: Sequence[FailureMode]) -> None:
    """Replace the proposals that nobody has accepted."""
    with _editing(store) as modes:
        for proposal in [mode for mode in modes.values() if mode.proposed_by]:
            del modes[proposal.id]
        ids = {mode.name.casefold(): mode.id for mode in modes.values()}
        for each in proposals[: MAX_MODES - len(modes)]:
            modes[each.id] = replace(each, extends=ids.get(each.name.casefold(), ""))


def new_mode(name: str, keys: Iterable[str], proposed_by: str = "") -> FailureMode:
    return FailureMode(
        uuid.uuid4().hex[:12], checked_mode_name(name), tuple(dict.fromkeys(keys)), proposed_by
    )


def checked_mode_name(name: str) -> str:
    if not 0 < len(name := " ".join(name.split())) <= MAX_NAME_CHARS:
        raise SamepageError(f"Give the failure mode a name of up to {MAX_NAME_CHARS} characters.")
    return name


def _without(mode: FailureMode, keys: Collection[str]) -> FailureMode:
    return replace(mode, notes=tuple(key for key in mode.notes if key not in keys))


def _join(modes: dict[str, FailureMode], new: FailureMode) -> None:
    for mode in modes.values():
        if not mode.proposed_by and mode.name.casefold() == new.name.casefold():
            notes = tuple(dict.fromkeys((*mode.notes, *new.notes)))
            modes[mode.id] = replace(mode, notes=notes, judge=mode.judge or new.judge)
            return
    if len(modes) >= MAX_MODES:
        raise SamepageError(f"An experiment has at most {MAX_MODES} failure modes. Merge or delete some.")
    modes[new.id] = new


class _ModesById(dict[str, FailureMode]):
    def __missing__(self, mode_id: str) -> FailureMode:
        raise SamepageError("This failure mode was merged or deleted meanwhile.")


@contextmanager
def _editing(store: Store) -> Iterator[_ModesById]:
    """Yield the modes as stored now, and store them again, so that no owner undoes another's work."""
    store = store.fresh()
    with work_lock(store, _KIND):
        yield (modes := _ModesById({mode.id: mode for mode in failure_modes(store)}))
        record = _record(store) or runs.start(store, _KIND, "", "Failure modes")
        path = f"modes/{uuid.uuid4().hex}.json"
        runs.write(store, record, path, _StoredModes(tuple(modes.values())))
        runs.update(store, record, {_NEWEST: path}, status="FINISHED")


def _record(store: Store) -> runs.Record | None:
    return next((record for record in runs.find(store, _KIND) if _NEWEST in record.tags), None)
