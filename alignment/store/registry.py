"""Judges and their versions, in MLflow's scorer registry. Each scorer is read alone, and none is run."""

import json
from dataclasses import dataclass, field

from mlflow.exceptions import MlflowException

from alignment.errors import SamepageError
from alignment.judges.convert import definition_of, to_judge
from alignment.judges.definition import Definition
from alignment.judges.stored import NotAJudge, load_judge
from alignment.mlflow_internals import stored_scorers
from alignment.mlflow_internals.stored_scorers import StoredScorer
from alignment.store.cache import cached, forget
from alignment.store.connection import Store

DATABRICKS_SCORER_CAP = 20  # Of one experiment, judges or not.


@dataclass(frozen=True)
class Version:
    number: int
    definition: Definition
    time_ms: int = field(default=0, compare=False)  # When it was registered, or 0 if that is not known.

    def __repr__(self) -> str:
        return f"<Version {self.number} of {self.definition.name}, on {self.definition.model}>"


@dataclass(frozen=True)
class SkippedScorer:
    """A registered scorer that Samepage leaves alone. `is_broken` marks a judge that does not load here."""

    name: str
    reason: str
    is_broken: bool


def live_versions(store: Store) -> dict[str, Version]:
    """Give the newest version of each judge. `skipped` has the other scorers."""
    return {name: each for name, each in _scorers(store).items() if isinstance(each, Version)}


def skipped(store: Store) -> dict[str, SkippedScorer]:
    """Give the scorers that are not judges or do not load, by name."""
    return {name: each for name, each in _scorers(store).items() if isinstance(each, SkippedScorer)}


def refuse_skipped(store: Store, name: str, advice: str = "") -> None:
    """Raise if the name belongs to a skipped scorer, which must be neither replaced nor run."""
    if found := skipped(store).get(name):
        problem = f"'{name}' is the name of a registered scorer that Samepage leaves as it is."
        raise SamepageError(f"{problem} {found.reason} {advice}".strip())


def versions(store: Store, name: str) -> list[Version]:
    """Give every version of a judge that loads, the first one first."""

    def load() -> list[Version]:
        try:
            found = stored_scorers.history(store, name)
        except MlflowException as error:
            if "versioning is not enabled" in error.message.lower():
                return [live_versions(store)[name]]  # Such a Databricks workspace keeps only the newest.
            if name in live_versions(store.fresh()):
                raise
            return []  # It was deleted a moment ago.
        judges = [each for each in map(_read, found) if isinstance(each, Version)]
        return sorted(judges, key=lambda version: version.number)

    return cached(store, ("versions", name), load) if name in live_versions(store) else []


def register(store: Store, definition: Definition) -> Version:
    """Add a version, unless the name is a skipped scorer's. It goes live at once, for monitoring too."""
    if store.is_databricks and not definition.model.startswith("databricks"):
        raise SamepageError(
            f"Databricks registers only judges that run on its own models, unlike {definition.model}. "
            "Choose a serving endpoint: databricks:/ENDPOINT."
        )
    store = store.fresh()
    name, scorers = definition.name, _scorers(store)
    refuse_skipped(store, name, "Choose another name.")
    store.activate()
    try:
        number = to_judge(definition).register(experiment_id=store.experiment_id).scorer_version or 1
        if number > 1 and name not in scorers and not store.is_databricks:
            _spare_unseen(store, definition, number)
    except MlflowException as error:
        if not store.is_databricks or len(scorers) < DATABRICKS_SCORER_CAP or name in scorers:
            raise
        raise SamepageError(
            f"This experiment has {len(scorers)} scorers, and Databricks allows {DATABRICKS_SCORER_CAP}. "
            f"Delete one there, or use another experiment. It said: {error.message}"
        ) from error
    finally:  # The version may be there though its answer was lost.
        forget(store, "judges")
        forget(store, ("versions", name))
    return Version(number, definition)


def _spare_unseen(store: Store, definition: Definition, number: int) -> None:
    """A server with sign-in hides others' scorers, yet adds a version to one. That version is taken back."""
    from mlflow.genai.scorers import delete_scorer

    first = _read(min(stored_scorers.history(store, definition.name), key=lambda each: each.version))
    if isinstance(first, Version) and first.definition.digest == definition.digest:
        return  # The same request, sent twice.
    delete_scorer(name=definition.name, experiment_id=store.experiment_id, version=number)
    raise SamepageError(
        f"There is already a scorer called '{definition.name}', which this account could not see. It is as "
        "it was. Choose another name."
    )


def _scorers(store: Store) -> dict[str, Version | SkippedScorer]:
    def load() -> dict[str, Version | SkippedScorer]:
        store.activate()
        return {each.name: _read(each) for each in stored_scorers.newest(store)}

    return cached(store, "judges", load)


def _read(scorer: StoredScorer) -> Version | SkippedScorer:
    try:
        definition = definition_of(load_judge({**json.loads(scorer.text), "name": scorer.name}))
    except NotAJudge as error:
        return SkippedScorer(scorer.name, str(error), is_broken=False)
    except Exception as error:  # noqa: BLE001  Anyone may have stored anything, and the others must load.
        cause = " ".join(str(error).split())[:400].rstrip(".")
        return SkippedScorer(scorer.name, f"MLflow cannot load it here: {cause}.", is_broken=True)
    assert definition, "load_judge gives only judges"
    return Version(scorer.version, definition, scorer.time_ms)
