"""Outside alignment/mlflow_internals, the code uses only MLflow's public API, and patches none of it."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PUBLIC = {
    "mlflow",
    "mlflow.artifacts",
    "mlflow.entities",
    "mlflow.entities.trace_location",
    "mlflow.exceptions",
    "mlflow.genai",
    "mlflow.genai.databricks",
    "mlflow.genai.datasets",
    "mlflow.genai.judges",
    "mlflow.genai.judges.optimizers",
    "mlflow.genai.label_schemas",
    "mlflow.genai.scorers",
    "mlflow.types.llm",
}
INSIDE_PUBLIC = {"utils", "validation", "registry", "adapters", "memalign", "dspy_utils", "evaluation"}
SUSPECT = re.compile("_|store|utils|tracking")  # Only these attributes are worth spelling out.
OTHER_LIBRARIES = {"_replace", "_asdict", "_is_avx512_bf16_supported"}


def defined(trees):
    nodes = [node for tree in trees for node in ast.walk(tree)]
    stored = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    return (
        {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        | {node.attr for node in stored if ast.unparse(node.value) in ("self", "cls")}
        | {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    )


def breaches(tree):
    ours, from_mlflow = defined([tree]) | OTHER_LIBRARIES, set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = getattr(node, "module", None) or alias.name
                if module.partition(".")[0] in ("mlflow", "sqlalchemy", "alembic"):
                    from_mlflow.add(alias.asname or alias.name)
                    if module not in PUBLIC or alias.name in INSIDE_PUBLIC or alias.name.startswith("_"):
                        yield node
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and (isinstance(node.ctx, ast.Store) or SUSPECT.match(node.attr)):
            text = ast.unparse(node)
            is_private = re.match("_[^_]", node.attr) and node.attr not in ours and text[:6] != "self._"
            is_patch = isinstance(node.ctx, ast.Store) and text.partition(".")[0] in from_mlflow
            if is_private or is_patch or re.search(r"tracing\.store$|^mlflow\.(utils|store|tracking)$", text):
                yield node
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("setattr", "import_module"):
            target = ast.unparse(node.args[0]).strip("'")
            if target not in PUBLIC - from_mlflow and target.partition(".")[0] in {"mlflow", *from_mlflow}:
                yield node


def test_no_other_package_reaches_into_mlflow():
    files = [ROOT / "app.py", *(ROOT / "pages").glob("*.py"), *(ROOT / "alignment").rglob("*.py")]
    assert not [
        f"{file.relative_to(ROOT)}:{node.lineno}: {ast.unparse(node)}"
        for file in files
        if file.parent.name != "mlflow_internals"
        for node in breaches(ast.parse(file.read_text("utf-8")))
    ]


@pytest.mark.parametrize(
    "source",
    [
        "from mlflow.tracing.client import TracingClient",
        "import mlflow.utils.uri",
        "from mlflow.genai.judges import utils",
        "judge._lazy_init()",
        "store.tracing.store.engine",
        "from mlflow.entities import Trace\nTrace.to_json = None",
        "from mlflow.entities import Trace\nsetattr(Trace, 'to_json', None)",
        "import_module('mlflow.genai.evaluation.harness')",
    ],
)
def test_each_way_in_is_noticed(source):
    assert list(breaches(ast.parse(source)))
