"""Copying judges to another store. Each version keeps its number, which verdicts and decisions name."""

from alignment.errors import SamepageError
from alignment.mlflow_internals import stored_scorers
from alignment.store import cache, registry
from alignment.store.connection import Store
from alignment.store.registry import Version


def missing_versions(source: Store, target: Store, name: str) -> list[Version]:
    """Return the judge's versions that are newer than the target's. Raise if the two histories differ."""
    registry.refuse_skipped(target, name, "Copy to another experiment.")
    there = {version.number: version.definition.digest for version in registry.versions(target, name)}
    versions = registry.versions(source, name)
    for version in versions:
        if there.get(version.number, version.definition.digest) != version.definition.digest:
            raise SamepageError(
                f"Version {version.number} of '{name}' is another judge in the target, so nothing was "
                "copied. Copy to a new experiment, or bring the labels over with `samepage export` and "
                "`samepage import`."
            )
    return [version for version in versions if version.number > max(there, default=0)]


def add_version(source: Store, target: Store, version: Version) -> None:
    """Register the version. Numbers that were deleted before it are used up, and deleted again."""
    from mlflow.genai.scorers import delete_scorer

    name, fillers = version.definition.name, []
    while (number := _register(source, target, version)) < version.number:
        if number in fillers:
            raise SamepageError("This workspace keeps only one version of a judge.")
        fillers.append(number)
    target.activate()
    for number in fillers:
        delete_scorer(name=name, experiment_id=target.experiment_id, version=number)
    cache.forget(target)


def _register(source: Store, target: Store, version: Version) -> int:
    if source.is_databricks or target.is_databricks:
        return registry.register(target, version.definition).number
    history = stored_scorers.history(source, version.definition.name)
    return stored_scorers.add(target, next(each for each in history if each.version == version.number))
