"""Datasets behave the same in a database and in a workspace."""

from dataclasses import replace

import pytest
from mlflow.exceptions import MlflowException

from alignment.domain.dataset import Dataset, Example, RecordKind
from alignment.errors import SamepageError
from alignment.store import datasets

REFUND = Example(
    {"question": "A refund for order 7?", "order": {"id": 7, "paid": True, "total": 9.5}},
    {"expected_facts": ["30 days"], "expected_response": "Within 30 days.", "items": 2},
    "Yes, within 30 days.",
    RecordKind.KNOWN_FAILURE,
    {"topic": "refunds"},
    "tr-1",
)
OTHERS = [Example({"question": "Hours?"}), Example({"question": "Où ?"}, outputs={"text": "Ici", "n": 1})]


def name_in(store):
    return f"main.support.cases_{store.experiment_id}"


@pytest.mark.parametrize("where", ["store", "in_experiment"])
def test_records_are_kept_whole_replaced_and_deleted(where, request):
    store = request.getfixturevalue(where)
    name = name_in(store)

    def holds(*records):
        found = datasets.load_dataset(store, name)
        assert found.by_key == {each.key: replace(each, kind=each.kind_or_default) for each in records}
        assert found.version == Dataset(name, records).version
        return found

    datasets.write_records(store, name, [REFUND, *OTHERS])
    first = holds(REFUND, *OTHERS)
    edited = replace(REFUND, expectations={"expected_facts": ["14 days"]}, outputs=None, tags={})
    datasets.write_records(store, name, [edited])
    holds(edited, *OTHERS)
    datasets.delete_records(store, first, {OTHERS[0].key})
    holds(edited, OTHERS[1])

    datasets.delete_dataset(store, first)
    assert datasets.load_dataset(store, name) is None
    datasets.write_records(store, name, OTHERS)
    assert holds(*OTHERS).id != first.id


def test_an_edit_that_the_store_cuts_short_hands_the_record_back(store, monkeypatch):
    datasets.write_records(store, "cases", [REFUND])
    backend = type(store.tracing.store)
    delete = backend.delete_dataset_records

    def delete_and_go_away(*arguments, **options):
        delete(*arguments, **options)
        raise MlflowException("Gone.")

    monkeypatch.setattr(backend, "delete_dataset_records", delete_and_go_away)
    with pytest.raises(SamepageError, match=r'(?s)Gone.*import it.*"A refund for order 7\?"'):
        datasets.write_records(store, "cases", [replace(REFUND, tags={})])


def test_a_workspace_gets_records_in_its_own_form_and_a_refusal_is_told(workspace, in_catalog):
    assert datasets.suggested_name(in_catalog) == "main.support.test_cases"
    for wrong in ("test-cases", "main.Support.cases"):
        with pytest.raises(SamepageError, match=r"catalog\.schema\.table.*main\.support\.test_cases"):
            datasets.write_records(in_catalog, wrong, [REFUND])
    name, many = name_in(in_catalog), [Example({"n": float(n)}) for n in range(150)]
    workspace.loses_reply = True  # The SDK sends the first batch again.
    for _ in range(2):
        datasets.write_records(in_catalog, name, [REFUND, *many])
    found = datasets.load_dataset(in_catalog, name)
    assert len(found.records) == 151
    stored = workspace.datasets[found.id]["records"]
    assert len(stored) == 251
    assert next(iter(stored.values()))["source"] == {"trace": {"trace_id": "tr-1"}}
    datasets.delete_records(in_catalog, found, found.by_key)
    assert not stored

    workspace.refuse("batchCreate", "PERMISSION_DENIED", message="No MODIFY on the table.")
    with pytest.raises(MlflowException, match="No MODIFY"):
        datasets.write_records(in_catalog, name, [REFUND])
