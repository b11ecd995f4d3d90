"""A Databricks workspace on loopback, written from the source of its SDK and of MLflow's clients.

Where they leave the server's behaviour open, it takes the choice that is harder on Samepage.
"""

import json
import re
import threading
import time
import uuid
from base64 import urlsafe_b64decode
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from google.protobuf.json_format import MessageToDict
from mlflow.entities import TraceData

from alignment.domain.case import Case
from alignment.store.spans import spans_of
from tests.support.model_server import Raw, Replier, Request, completion, verdict

PAGE = 3  # Of every list but that of traces.
TRACE_PAGE = 25
MAX_SCORERS = 20  # Of one experiment.
TABLES = "main.support.app"
_TABLES_TAG = "mlflow.experiment.databricksTraceDestinationPath"
_SPANS_TAG = "mlflow.experiment.databricksTraceSpanStorageTable"
_RUN_KEY = "mlflow.sourceRun"
_TRACES_MS = 1_767_225_600_000  # The time of every trace.
_STATUS = {
    "INVALID_PARAMETER_VALUE": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_DOES_NOT_EXIST": 404,
    "ENDPOINT_NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "REQUEST_LIMIT_EXCEEDED": 429,
}
_ROUTES = []


class Refusal(Exception):
    def __init__(self, code, message="Refused."):
        self.code, self.message = code, message


def route(method, pattern):
    def register(function):
        _ROUTES.append((method, re.compile(pattern), function))
        return function

    return register


def _page(items, asked, key, size=PAGE):
    start = int(asked.get("page_token") or 0)
    end = start + min(size, int(asked.get("max_results") or size))
    return {key: items[start:end], **({"next_page_token": str(end)} if end < len(items) else {})}


def _found(known, key):
    if key not in known:
        raise Refusal("RESOURCE_DOES_NOT_EXIST", f"{key} does not exist.")
    return known[key]


def _put(known, given):
    """In a list of tags or of latest metrics, a key is there once."""
    known[:] = {each["key"]: each for each in (*known, *given)}.values()


def _matches(run, clause):
    if tag := re.fullmatch(r"tags\.`(.+?)` = '(.*)'", clause):
        return {"key": tag[1], "value": tag[2]} in run["data"]["tags"]
    if status := re.fullmatch(r"(?:attributes\.)?status = '(\w+)'", clause):
        return run["info"]["status"] == status[1]
    raise Refusal("INVALID_PARAMETER_VALUE", "This filter is not supported.")


class WorkspaceServer(ThreadingHTTPServer):
    """`refuse(pattern, code, times)` scripts a fault. `calls` has "METHOD path" for each request.

    The SDK renews a token 40 s before it expires, so tokens are announced as living that much longer.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.RLock()
        self.calls, self.faults, self.tokens, self.token_seconds = [], [], {}, 3600
        self.experiments, self.runs, self.files, self.traces, self.spans = {}, {}, {}, {}, {}
        self.scorers, self.questions, self.queues, self.datasets = {}, {}, {}, {}
        self.warehouse, self.loses_reply = "RUNNING", False
        self.answer = lambda request: verdict("yes")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def env(self):
        """As the platform sets them for an app, with the way to sign in named, so that no other is tried."""
        return {
            "DATABRICKS_HOST": self.address,
            "DATABRICKS_AUTH_TYPE": "oauth-m2m",
            "DATABRICKS_CLIENT_ID": "app",
            "DATABRICKS_CLIENT_SECRET": "scripted-secret",
        }

    def refuse(self, pattern, code, times=10**6, message="Refused."):
        self.faults.append({(pattern, code, message): times})

    def count(self, pattern):
        return sum(bool(re.search(pattern, call)) for call in self.calls)

    def add_experiment(self, tables=None):
        own = str(uuid.uuid4().int % 10**15)
        tags = {_TABLES_TAG: tables, _SPANS_TAG: f"{tables}_otel_spans"}
        self.experiments[own] = {
            "experiment_id": own,
            "name": f"/Shared/support-{own}",
            "lifecycle_stage": "active",
            "artifact_location": f"dbfs:/databricks/mlflow-tracking/{own}",
            "tags": [{"key": key, "value": value} for key, value in tags.items() if tables],
        }
        self.traces[own] = {}
        return own

    def add_trace(self, experiment, inputs, outputs):
        """Gives its id as MLflow's client spells it."""
        tables, own = self._tables(experiment), uuid.uuid4().hex
        self.spans[own if tables else f"tr-{own}"] = spans_of(
            Case(f"tr-{own}", inputs, outputs), (), {}, None, 1
        )
        info = {"request_time": "2026-01-01T00:00:00Z", "state": "OK", "assessments": []}
        if tables:
            parts = dict(zip(("catalog_name", "schema_name", "table_prefix"), tables.split("."), strict=True))
            info |= {"trace_id": own, "trace_location": {"type": "UC_TABLE_PREFIX", "uc_table_prefix": parts}}
        else:
            place = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": experiment}}
            root = f"dbfs:/databricks/mlflow-tracking/{experiment}/tr-{own}/artifacts"
            info |= {
                "trace_id": f"tr-{own}",
                "trace_location": place,
                "tags": {"mlflow.artifactLocation": root},
            }
        self.traces[experiment][info["trace_id"]] = info
        return f"trace:/{tables}/{own}" if tables else f"tr-{own}"

    def assessments(self, trace_id):
        return self._info(trace_id.rpartition("/")[2])["assessments"]

    def reply(self, method, path, asked, headers):
        call = f"{method} {path}"
        self.calls.append(call)
        is_open = ".well-known" in path or path.startswith(("/oidc", "/signed"))
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if not is_open and self.tokens.get(token, 0) < time.monotonic():
            raise Refusal("UNAUTHENTICATED", "Token is expired.")
        for fault in self.faults:
            for (pattern, code, message), times in fault.items():
                if times and re.search(pattern, call):
                    fault[pattern, code, message] -= 1
                    raise Refusal(code, message)
        for wanted, pattern, function in _ROUTES:
            if wanted == method and (match := pattern.fullmatch(path)):
                return function(self, asked, *match.groups())
        raise Refusal("ENDPOINT_NOT_FOUND", f"No API found for '{call}'")

    def _tables(self, experiment):
        tags = _found(self.experiments, experiment)["tags"]
        return next((tag["value"] for tag in tags if tag["key"] == _TABLES_TAG), None)

    def _info(self, own):
        return _found(next((each for each in self.traces.values() if own in each), {}), own)

    def _require_warehouse(self, asked):
        if not asked.get("sql_warehouse_id") or self.warehouse != "RUNNING":
            raise Refusal("INVALID_PARAMETER_VALUE", "Could not resolve a SQL warehouse ID")

    @route("GET", "/.well-known/databricks-config")
    def host_metadata(self, asked):
        return {"oidc_endpoint": f"{self.address}/oidc", "workspace_id": "1"}

    @route("GET", "/oidc/.well-known/oauth-authorization-server")
    def discovery(self, asked):
        return {f"{each}_endpoint": f"{self.address}/oidc/v1/{each}" for each in ("authorization", "token")}

    @route("POST", "/oidc/v1/token")
    def token(self, asked):
        self.tokens[token := uuid.uuid4().hex] = time.monotonic() + self.token_seconds + 0.5
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.token_seconds + 40}

    @route("GET", "/api/2.0/serving-endpoints")
    def endpoints(self, asked):
        listed = [
            ("chat", "chat", "READY"),
            ("waking", "chat", "NOT_READY"),
            ("vectors", "embeddings", "READY"),
        ]
        return {
            "endpoints": [{"name": n, "task": f"llm/v1/{t}", "state": {"ready": r}} for n, t, r in listed]
        }

    @route("POST", "/serving-endpoints/chat/completions")
    def chat(self, asked):
        said = self.answer(request := Request("/chat/completions", {}, asked))
        return said if isinstance(said, Raw) else completion(request, said)

    @route("GET", "/api/2.0/sql/warehouses/(\\w+)")
    def warehouse_state(self, asked, own):
        return {"id": own, "state": self.warehouse}

    @route("POST", "/api/2.0/sql/warehouses/\\w+/start")
    def start_warehouse(self, asked):
        self.warehouse = self.warehouse.replace("STOPPED", "RUNNING")  # One that is STARTING stays so.

    @route("GET", "/api/2.0/mlflow/experiments/get")
    def experiment(self, asked):
        return {"experiment": _found(self.experiments, asked["experiment_id"])}

    @route("GET", "/api/2.0/mlflow/experiments/get-by-name")
    def experiment_by_name(self, asked):
        return {
            "experiment": _found({e["name"]: e for e in self.experiments.values()}, asked["experiment_name"])
        }

    @route("POST", "/api/2.0/mlflow/experiments/search")
    def search_experiments(self, asked):
        return _page(list(self.experiments.values())[::-1], asked, "experiments")

    @route("POST", "/api/2.0/mlflow/experiments/set-experiment-tag")
    def tag_experiment(self, asked):
        _put(self.experiments[asked.pop("experiment_id")]["tags"], [asked])

    @route("DELETE", "/api/2.0/mlflow/experiments/(\\d+)/tags/(.+)")
    def untag_experiment(self, asked, own, key):
        tags = self.experiments[own]["tags"]
        tags.remove(_found({tag["key"]: tag for tag in tags}, key))

    @route("POST", "/api/2.0/mlflow/runs/create")
    def create_run(self, asked):
        own, tags = uuid.uuid4().hex, asked.pop("tags")
        root = f"dbfs:/databricks/mlflow-tracking/{asked['experiment_id']}/{own}/artifacts"
        info = {
            **asked,
            "run_id": own,
            "status": "RUNNING",
            "artifact_uri": root,
            "lifecycle_stage": "active",
        }
        self.runs[own] = {"info": info, "data": {"tags": tags, "metrics": [], "params": []}, "linked": []}
        return {"run": self.runs[own]}

    @route("GET", "/api/2.0/mlflow/runs/get")
    def get_run(self, asked):
        return {"run": _found(self.runs, asked["run_id"])}

    def _active_run(self, asked):
        if (run := _found(self.runs, asked["run_id"]))["info"]["lifecycle_stage"] != "active":
            raise Refusal("INVALID_PARAMETER_VALUE", "The run must be in the 'active' state.")
        return run

    @route("POST", "/api/2.0/mlflow/runs/update")
    def update_run(self, asked):
        info = self._active_run(asked)["info"]
        info |= {key: asked[key] for key in ("status", "end_time", "run_name") if key in asked}
        return {"run_info": info}

    @route("POST", "/api/2.0/mlflow/runs/delete")
    def delete_run(self, asked):
        self._active_run(asked)["info"]["lifecycle_stage"] = "deleted"

    @route("POST", "/api/2.0/mlflow/runs/log-batch")
    def log_batch(self, asked):
        for part, known in self._active_run(asked)["data"].items():
            _put(known, asked.get(part, []))

    @route("POST", "/api/2.0/mlflow/runs/(?:set|log)-(tag|metric|parameter)")
    def log_one(self, asked, part):
        one = {key: asked[key] for key in ("key", "value", "timestamp", "step") if key in asked}
        self.log_batch({"run_id": asked["run_id"], f"{part.removesuffix('eter')}s": [one]})

    @route("POST", "/api/2.0/mlflow/runs/log-inputs")
    def log_inputs(self, asked):
        self._active_run(asked)["inputs"] = {"dataset_inputs": asked.get("datasets", [])}

    @route("POST", "/api/2.0/mlflow/traces/link-to-run")
    @route("POST", "/api/4.0/mlflow/traces/[^/]+/link-to-run/batchCreate")
    def link_to_run(self, asked):
        self._active_run(asked)["linked"] += asked["trace_ids"]

    @route("POST", "/api/2.0/mlflow/runs/search")
    def search_runs(self, asked):
        found = [
            run
            for run in reversed(self.runs.values())
            if run["info"]["experiment_id"] in asked["experiment_ids"]
            if run["info"]["lifecycle_stage"] == "active"
            if all(_matches(run, clause) for clause in asked.get("filter", "").split(" AND ") if clause)
        ]
        return _page(found, asked, "runs")

    @route("POST", "/api/2.0/mlflow/logged-models/search")
    def search_models(self, asked):
        """MLflow asks whenever it lists a run's files."""

    @route("PUT", "/api/2.0/fs/files(/.+)")
    def upload(self, asked, path):
        self.files[path] = asked["content"]

    @route("GET", "/api/2.0/fs/files(/.+)")
    def download(self, asked, path):
        return _found(self.files, path)

    @route("HEAD", "/api/2.0/fs/directories(/.+)")
    def is_directory(self, asked, path):
        if not any(each.startswith(f"{path}/") for each in self.files):
            raise Refusal("NOT_FOUND")

    @route("GET", "/api/2.0/fs/directories(/.+)")
    def directory(self, asked, path):
        inside = [each for each in self.files if each.rpartition("/")[0] == path]
        return _page([{"path": each, "is_directory": False} for each in inside], asked, "contents")

    @route("POST", "/api/4.0/mlflow/traces/search-long-running")
    def search_traces(self, asked):
        experiment = asked["locations"][0]["mlflow_experiment"]["experiment_id"]
        if self._tables(experiment):
            self._require_warehouse(asked)
        infos = list(self.traces[experiment].values())[::-1]
        for clause in filter(None, asked.get("filter", "").split(" AND ")):
            if tag := re.fullmatch("tags.`(.+?)` = '(.*)'", clause):
                infos = [info for info in infos if info.get("tags", {}).get(tag[1]) == tag[2]]
            elif run := re.fullmatch(r"attributes?.run_id = '(\w+)'", clause):
                linked = self.runs[run[1]]["linked"] if run[1] in self.runs else ()
                infos = [
                    info
                    for info in infos
                    if info["trace_id"] in linked or info.get("trace_metadata", {}).get(_RUN_KEY) == run[1]
                ]
            elif before := re.fullmatch(r"\w+.timestamp_ms <(=?) (\d+)", clause):
                infos = infos if int(before[2]) + len(before[1]) > _TRACES_MS else []
            elif since := re.fullmatch(r"\w+.timestamp_ms >= (\d+)", clause):
                infos = infos if int(since[1]) <= _TRACES_MS else []
            else:
                raise Refusal("INVALID_PARAMETER_VALUE", "This filter is not supported.")
        return {"done": True, "response": _page(infos, asked, "trace_infos", TRACE_PAGE)}

    @route("GET", "/api/4.0/mlflow/traces/([^/]+)/batchGet")
    def batch_get(self, asked, tables):
        self._require_warehouse(asked)
        if len(asked["trace_ids"]) > 10 or tables.count(".") != 2:
            raise Refusal("INVALID_PARAMETER_VALUE")
        spans = {own: self.spans[own] for own in asked["trace_ids"] if own in self.spans}
        return {
            "traces": [
                {"trace_info": self._info(own), "spans": [MessageToDict(s.to_otel_proto()) for s in found]}
                for own, found in spans.items()
            ]
        }

    @route("GET", "/api/4.0/mlflow/traces/[^/]+/(\\w+)/info")
    @route("GET", "/api/3.0/mlflow/traces/([\\w-]+)")
    def trace_info(self, asked, own):
        return {"trace": {"trace_info": self._info(own)}}

    @route("GET", "/api/\\d.0/mlflow/traces/([\\w-]+)/credentials-for-data-download")
    def signed_address(self, asked, own):
        return {
            "credential_info": {"signed_uri": f"{self.address}/signed/{own}", "type": "AWS_PRESIGNED_URL"}
        }

    @route("PATCH", "/api/\\d.0/mlflow/traces/(?:[^/]+/)?([\\w-]+)/tags")
    def tag_trace(self, asked, own):
        self._info(own).setdefault("tags", {})[asked["key"]] = asked["value"]

    @route("GET", "/signed/(.+)")
    def trace_data(self, asked, own):
        return TraceData(_found(self.spans, own)).to_dict()

    @route("POST", "/api/4.0/mlflow/traces/[^/]+/(\\w+)/assessments")
    def assess_in_tables(self, asked, own):
        self._require_warehouse(asked)
        del asked["sql_warehouse_id"]
        return self.assess({"assessment": asked}, own)["assessment"]

    @route("POST", "/api/3.0/mlflow/traces/([\\w-]+)/assessments")
    def assess(self, asked, own):
        stored = {**asked["assessment"], "assessment_id": f"a-{uuid.uuid4().hex}", "valid": True}
        if "overrides" in stored:
            _found({a["assessment_id"]: a for a in self.assessments(own)}, stored["overrides"])["valid"] = (
                False
            )
        self.assessments(own).append(stored)
        if self.loses_reply:
            self.loses_reply = False
            raise ConnectionResetError
        return {"assessment": stored}

    @route("DELETE", "/api/\\d.0/mlflow/traces/(?:[^/]+/)?([\\w-]+)/assessments/(.+)")
    def delete_assessment(self, asked, own, given):
        stored = self.assessments(own)
        stored.remove(_found({each["assessment_id"]: each for each in stored}, given))

    @route("GET", "/api/2.0/managed-evals/scheduled-scorers/(\\d+)")
    def live_scorers(self, asked, experiment):
        return {"scheduled_scorers": {"scorers": [v[-1] for v in self.scorers.get(experiment, {}).values()]}}

    @route("PATCH", "/api/2.0/managed-evals/scheduled-scorers/(\\d+)")
    def register(self, asked, experiment):
        if len(asked["scheduled_scorers"]["scorers"]) > MAX_SCORERS:
            raise Refusal("INVALID_PARAMETER_VALUE", "Too many scorers.")
        for scorer in asked["scheduled_scorers"]["scorers"]:
            versions = self.scorers.setdefault(experiment, {}).setdefault(scorer["name"], [])
            if not versions or versions[-1]["serialized_scorer"] != scorer["serialized_scorer"]:
                versions.append({**scorer, "scorer_version": len(versions) + 1})
            versions[-1]["sample_rate"] = scorer.get("sample_rate", 0)
        return self.live_scorers(asked, experiment)

    @route("GET", "/api/2.0/managed-evals/experiments/(\\d+)/scorers/(.+)/versions")
    def scorer_versions(self, asked, experiment, key):
        return _page(
            self.scorers[experiment][urlsafe_b64decode(f"{key}==").decode()], asked, "scorer_versions"
        )

    @route("GET", "/api/2.0/managed-evals/(experiments/\\d+/review(Questions|Queues))")
    def list_reviews(self, asked, parent, kind):
        known = getattr(self, kind.lower())
        return _page(
            [v for name, v in known.items() if name.startswith(parent)], asked, f"review_{kind.lower()}"
        )

    @route("POST", "/api/2.0/managed-evals/(experiments/\\d+/review(Questions|Queues))")
    def create_review(self, asked, parent, kind):
        name = f"{parent}/{uuid.uuid4().hex}"
        return getattr(self, kind.lower()).setdefault(name, {**asked, "name": name})

    @route("PATCH", "/api/2.0/managed-evals/(.+/reviewQuestions/\\w+)")
    def update_question(self, asked, name):
        self.questions[name] |= {key: asked[key] for key in asked["update_mask"].split(",")}
        return self.questions[name]

    @route("GET", "/api/2.0/managed-evals/(.+)/members")
    def members(self, asked, queue):
        return {"review_queue_members": self.queues[queue].setdefault("members", [])}

    @route("POST", "/api/2.0/managed-evals/(.+)/members")
    def add_member(self, asked, queue):
        self.queues[queue].setdefault("members", []).append(asked)
        return asked

    @route("POST", "/api/2.0/managed-evals/(.+)/items:batchCreate")
    def add_items(self, asked, queue):
        added = [each["review_queue_item"]["v4_trace"]["trace_id"] for each in asked["requests"]]
        self.queues[queue]["items"] = sorted({*self.queues[queue].get("items", ()), *added})


class _Handler(Replier):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pairs = parse_qsl(url.query)
        asked = dict(pairs)
        if "trace_ids" in asked:
            asked["trace_ids"] = [value for name, value in pairs if name == "trace_ids"]
        is_json = "json" in self.headers.get("Content-Type", "")
        asked = (json.loads(body or "{}") if is_json else {"content": body}) | asked
        with self.server.lock:
            try:
                said = self.server.reply(self.command, unquote(url.path), asked, self.headers)
            except Refusal as refusal:
                error = {"error_code": refusal.code, "message": refusal.message}
                said = Raw(_STATUS[refusal.code], error, {"Retry-After": "1"})
            except ConnectionResetError:
                self.close_connection = True
                return
            said = said if isinstance(said, Raw) else Raw(200, said or {})
            # Encoded here, since the body may share state that the lock guards.
            if not isinstance(said.body, bytes):
                said = Raw(said.status, json.dumps(said.body).encode(), said.headers)
        self.send_reply(said)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_GET
