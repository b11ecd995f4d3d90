"""Failure modes: named groups of the experts' notes. One run holds them all, with a file for each change."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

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
    _change(store, lambda modes: _joined(modes, new_mode(name, keys)))


def group_imported(store: Store, keys_by_mode: Mapping[str, Collection[str]]) -> None:
    """Do `group_notes` for each mode of an imported file, in one change."""
    new = [new_mode(name, keys) for name, keys in keys_by_mode.items()]
    _change(store, lambda modes: reduce(_joined, new, modes))


def forget_notes(store: Store, keys: Collection[str]) -> None:
    """Take notes that no longer exist out of the modes. A mode that had no others goes with them."""

    def change(modes: list[FailureMode]) -> list[FailureMode]:
        left = [replace(mode, notes=tuple(key for key in mode.notes if key not in keys)) for mode in modes]
        return [new for new, old in zip(left, modes, strict=True) if new.notes or new.judge or new == old]

    if any(key in keys for mode in failure_modes(store) for key in mode.notes):
        _change(store, change)


def remove_note(store: Store, mode_id: str, key: str) -> None:
    _edit(store, mode_id, lambda mode: replace(mode, notes=tuple(each for each in mode.notes if each != key)))


def rename_mode(store: Store, mode_id: str, name: str) -> None:
    """Rename the mode and accept it. Given the name of another mode, the two become one."""

    def change(modes: list[FailureMode]) -> list[FailureMode]:
        mode = _find(modes, mode_id)
        modes.remove(mode)
        return _joined(modes, replace(mode, name=checked_mode_name(name), proposed_by="", extends=""))

    _change(store, change)


def accept_mode(store: Store, mode_id: str) -> None:
    modes = failure_modes(store.fresh())
    mode = _find(modes, mode_id)
    rename_mode(store, mode_id, next((each.name for each in modes if each.id == mode.extends), mode.name))


def delete_mode(store: Store, mode_id: str) -> None:
    """Delete the mode or proposal. Its notes stay, and so does a judge made from it."""
    _change(store, lambda modes: [mode for mode in modes if mode.id != mode_id])


def link_judge(store: Store, mode_id: str, judge: str) -> None:
    _edit(store, mode_id, lambda mode: replace(mode, judge=judge))


def set_proposals(store: Store, proposals: Sequence[FailureMode]) -> None:
    """Replace the proposals that nobody has accepted."""

    def change(modes: list[FailureMode]) -> list[FailureMode]:
        accepted = [mode for mode in modes if not mode.proposed_by]
        ids = {mode.name.casefold(): mode.id for mode in accepted}
        offered = [replace(each, extends=ids.get(each.name.casefold(), "")) for each in proposals]
        return [*accepted, *offered][:MAX_MODES]

    _change(store, change)


def new_mode(name: str, keys: Iterable[str], proposed_by: str = "") -> FailureMode:
    return FailureMode(
        uuid.uuid4().hex[:12], checked_mode_name(name), tuple(dict.fromkeys(keys)), proposed_by
    )


def checked_mode_name(name: str) -> str:
    if not 0 < len(name := " ".join(name.split())) <= MAX_NAME_CHARS:
        raise SamepageError(f"Give the failure mode a name of up to {MAX_NAME_CHARS} characters.")
    return name


def _joined(modes: list[FailureMode], new: FailureMode) -> list[FailureMode]:
    for place, mode in enumerate(modes):
        if not mode.proposed_by and mode.name.casefold() == new.name.casefold():
            notes = tuple(dict.fromkeys((*mode.notes, *new.notes)))
            modes[place] = replace(mode, notes=notes, judge=mode.judge or new.judge)
            return modes
    if len(modes) >= MAX_MODES:
        raise SamepageError(f"An experiment has at most {MAX_MODES} failure modes. Merge or delete some.")
    return [*modes, new]


def _find(modes: Iterable[FailureMode], mode_id: str) -> FailureMode:
    if found := next((mode for mode in modes if mode.id == mode_id), None):
        return found
    raise SamepageError("This failure mode was merged or deleted meanwhile.")


def _edit(store: Store, mode_id: str, edit: Callable[[FailureMode], FailureMode]) -> None:
    def change(modes: list[FailureMode]) -> list[FailureMode]:
        found = _find(modes, mode_id)
        return [edit(mode) if mode is found else mode for mode in modes]

    _change(store, change)


def _change(store: Store, change: Callable[[list[FailureMode]], list[FailureMode]]) -> None:
    """Change what is stored now, so that two owners cannot undo each other's work."""
    store = store.fresh()
    with work_lock(store, _KIND):
        changed = _StoredModes(tuple(change(failure_modes(store))))
        record = _record(store) or runs.start(store, _KIND, "", "Failure modes")
        runs.write(store, record, path := f"modes/{uuid.uuid4().hex}.json", changed)
        runs.update(store, record, {_NEWEST: path}, status="FINISHED")


def _record(store: Store) -> runs.Record | None:
    return next((record for record in runs.find(store, _KIND) if _NEWEST in record.tags), None)
