"""The workspace's evaluation datasets, as the client in databricks-agents 1.13 calls them."""

import json
import re
import uuid

from tests.support.workspace_server import Refusal, _found, _page, route

_ROOT = "/api/2.0/managed-evals/datasets"
_TIME = "2026-01-01T00:00:00Z"
_TIMES = {"create_time": _TIME, "last_update_time": _TIME}


def _described(dataset):
    return {key: value for key, value in dataset.items() if key != "records"}


def _stored(record):
    """As protobuf keeps it: no unknown field, no empty one, text in tags, and every number a float."""
    record = {key: value for key, value in record.items() if value}
    source = {key for key, value in record.get("source", {}).items() if value}
    if (
        record.keys() - {"inputs", "expectations", "tags", "source", "dataset_record_id"}
        or source - {"human", "document", "trace"}
        or not all(isinstance(tag, str) for tag in record.get("tags", {}).values())
    ):
        raise Refusal("INVALID_PARAMETER_VALUE", "This is not a dataset record.")
    return json.loads(json.dumps(record), parse_int=float)


@route("POST", _ROOT)
def create(server, asked):
    if not re.fullmatch(r"[^. ]+\.[^. ]+\.[^. ]+", name := asked["name"].lower()):
        raise Refusal("INVALID_PARAMETER_VALUE", "Invalid table name.")
    if any(each["name"] == name for each in server.datasets.values()):
        raise Refusal("ALREADY_EXISTS", f"Table '{name}' already exists.")
    own = str(uuid.uuid4())
    server.datasets[own] = {
        "dataset_id": own,
        "name": name,
        "digest": "0",
        "experiment_ids": asked["experiment_ids"].split(","),
        "is_uc_native": True,
        "records": {},
        **_TIMES,
    }
    return _described(server.datasets[own])


@route("GET", _ROOT)
def search(server, asked):
    experiment = re.fullmatch(r"experiment_id='(\d+)'", asked["filter"])[1]
    found = [_described(each) for each in server.datasets.values() if experiment in each["experiment_ids"]]
    return _page(found, asked, "datasets")


@route("GET", "/api/2.1/unity-catalog/tables/(.+)")
def table(server, asked, name):
    return {"table_id": _found({each["name"]: own for own, each in server.datasets.items()}, name)}


@route("GET", f"{_ROOT}/([\\w-]+)")
def describe(server, asked, own):
    return _described(_found(server.datasets, own))


@route("DELETE", f"{_ROOT}/([\\w-]+)")
def delete(server, asked, own):
    _found(server.datasets, own)
    del server.datasets[own]


@route("GET", f"{_ROOT}/([\\w-]+)/records")
def records(server, asked, own):
    return _page(list(_found(server.datasets, own)["records"].values()), asked, "dataset_records", 40)


@route("POST", f"{_ROOT}/([\\w-]+)/records:batch(Create|Update|Delete)")
def change(server, asked, own, verb):
    known = _found(server.datasets, own)["records"]
    if len(asked["requests"]) > 100 or any(each["dataset_id"] != own for each in asked["requests"]):
        raise Refusal("INVALID_PARAMETER_VALUE")
    for request in asked["requests"]:
        if verb == "Create":
            given = uuid.uuid4().hex
            known[given] = {**_stored(request["dataset_record"]), "dataset_record_id": given, **_TIMES}
        elif verb == "Update":
            new = _stored(request["dataset_record"])
            _found(known, request["dataset_record_id"]).update(
                {field: new.get(field, {}) for field in request["update_mask"].split(",")}
            )
        else:
            del known[request["dataset_record_id"]]
    if server.loses_reply:
        server.loses_reply = False
        raise ConnectionResetError
