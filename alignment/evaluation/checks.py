"""Ready-made code checks. Each is written `name` or `name=setting`, on the screen as on the command line."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from alignment.domain.case import Case
from alignment.domain.digest import digest
from alignment.domain.reader import holds_messages, reply_text
from alignment.domain.records import Assessment
from alignment.domain.scale import as_number
from alignment.errors import SamepageError
from alignment.evaluation.fact_matching import listed, states
from alignment.evaluation.stages import Stage

if TYPE_CHECKING:
    from mlflow.genai.scorers import Scorer

MAX_SETTING_CHARS = 2000
_NOT_COUNTED = "A trace with no RETRIEVER span is not counted."

# Whether the case passes, and why. None where the check does not apply.
Outcome = tuple[bool, str] | None
Test = Callable[[Case], Outcome]


@dataclass(frozen=True)
class ReadyMade:
    """A kind of check. `example` is a setting, if it takes one. `stage` is where a failure lies."""

    title: str
    rule: str
    make: Callable[[str], Test]
    stage: Stage | None
    example: str = ""
    needs_setting: bool = True


@dataclass(frozen=True)
class EvaluationCheck:
    name: str
    setting: str
    test: Test

    @property
    def digest(self) -> str:
        return digest("check", self.name, self.setting)

    def assess(self, case: Case) -> Assessment | None:
        """Return the check's feedback on the case, unless it does not apply."""
        outcome = self.test(case)
        return outcome and Assessment("", self.name, outcome[0], "CODE", self.name, outcome[1])


def read_check(text: str) -> EvaluationCheck:
    name, _, setting = text.partition("=")
    if not (made := CHECKS.get(name := name.strip())):
        raise SamepageError(f"'{name[:80]}' is not a check. Choose from: {', '.join(CHECKS)}.")
    if setting and not made.example:
        raise SamepageError(f"The check {name} takes no setting.")
    try:
        if len(setting) > MAX_SETTING_CHARS:
            raise ValueError(f"It is longer than {MAX_SETTING_CHARS:,} characters.")
        if made.example and made.needs_setting and not setting.strip(" ,"):
            raise ValueError
        return EvaluationCheck(name, setting, made.make(setting))
    except ValueError as error:
        raise SamepageError(
            f"The check {name} needs a setting such as {made.example}. {error}".strip()
        ) from error


def seconds_of(case: Case) -> float | None:
    """Return how long the app took, or None for a root span that was made up around a stored answer."""
    root = case.steps[0] if case.steps else None
    return root.seconds if root and root.name != "root_span" and (root.seconds or 0) > 1e-6 else None


def _expected_facts(case: Case) -> Outcome:
    if not (facts := listed(case.expectations, "expected_facts")):
        return None
    reply = reply_text(case.outputs)
    missing = "; ".join(fact for fact in facts if not states(reply, fact))
    return not missing, f"The reply lacks: {missing}" if missing else "The reply has every fact."


def _json_of(case: Case) -> Any:
    """A function's own record or list is JSON already. A model's message is JSON only if its text is."""
    if isinstance(case.outputs, dict | list) and not holds_messages(case.outputs):
        return case.outputs
    return json.loads(_reply(case), parse_constant=int)  # NaN is not JSON, and `int` refuses it.


def _json_with(setting: str) -> Test:
    paths = _items(setting)

    def has(value: Any, path: str) -> bool:
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value is not None

    def test(case: Case) -> Outcome:
        try:
            value = _json_of(case)
        except (ValueError, RecursionError):
            return False, "The reply is not JSON."
        missing = ", ".join(path for path in paths if not has(value, path))
        return not missing, f"Missing or null: {missing}" if missing else "The reply is JSON as required."

    return test


def _by_mlflow(scorer: "Scorer", text_of: Callable[[Case], str]) -> Test:
    def test(case: Case) -> Outcome:
        feedback: Any = scorer(outputs=text_of(case))
        return feedback.value == "yes", feedback.rationale

    return test


def _length(setting: str) -> Test:
    from mlflow.genai.scorers import ResponseLength

    found = re.fullmatch(r"\s*(?:(\d+)\s*-\s*)?(\d+)\s*(words)?\s*", setting)
    if not found or int(found[1] or 0) > int(found[2]):
        raise ValueError
    limits: dict[str, Any] = {"min_length": int(found[1] or 0), "max_length": int(found[2])}
    return _by_mlflow(ResponseLength(**limits, unit="words" if found[3] else "chars"), _reply)


def _reply(case: Case) -> str:
    return case.outputs if isinstance(case.outputs, str) else reply_text(case.outputs)


def _personal_data(_: str) -> Test:
    from mlflow.genai.scorers import PIIDetection

    # MLflow's pattern for e-mail takes time by the square of the longest unbroken run of characters.
    return _by_mlflow(PIIDetection(), lambda case: re.sub(r"\S{500}", r"\g<0> ", _reply(case)))


def _pattern(setting: str) -> Test:
    """RE2 takes linear time. With Python's engine, which MLflow's RegexMatch uses, a pattern can hang."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(setting, options)
    except re2.error as error:
        raise ValueError(f"This one is not valid RE2: {error.args[0].decode(errors='replace')}") from error

    def test(case: Case) -> Outcome:
        found = pattern.search(_reply(case).encode(errors="replace").decode()) is not None
        return found, f"The reply {'matches' if found else 'does not match'} {setting}"

    return test


def _citation(case: Case) -> Outcome:
    if case.passages is None:
        return None
    reply = _reply(case)
    numbers = [int(number) for number in re.findall(r"\[(\d{1,3})\]", reply)]
    if wrong := [number for number in numbers if not 1 <= number <= len(case.passages)]:
        return False, f"The reply cites [{wrong[0]}], and no such passage was fetched."
    sources = (rf"(?<![\w/-]){re.escape(p.source)}(?![\w/-])" for p in case.passages if p.source)
    cited = bool(numbers) or any(re.search(source, reply) for source in sources)
    return cited, f"The reply cites {'a' if cited else 'no'} passage that was fetched."


def _latency(setting: str) -> Test:
    if (limit := as_number(setting.strip().removesuffix("s"))) is None or limit <= 0:
        raise ValueError

    def test(case: Case) -> Outcome:
        seconds = seconds_of(case)
        return None if seconds is None else (seconds <= limit, f"It took {seconds:.3g} s of {limit:g} s.")

    return test


def _tool_order(setting: str) -> Test:
    def test(case: Case) -> Outcome:
        called = [call.name for call in case.tool_calls]
        rest = iter(called)
        return all(name in rest for name in _items(setting)), f"It called: {', '.join(called) or 'no tool'}"

    return test


def _found_passages(case: Case) -> Outcome:
    if case.passages is None:
        return None
    found = sum(bool(passage.text.strip()) for passage in case.passages)
    return found > 0, f"Passages found: {found:,}"


def _permitted_documents(setting: str) -> Test:
    def test(case: Case) -> Outcome:
        allowed = listed(case.expectations, "permitted_documents") or _items(setting)
        if case.passages is None or not allowed:
            return None
        sources = [passage.source or "" for passage in case.passages]
        barred = [
            each for each in sources if not each or not any(fnmatchcase(each, rule) for rule in allowed)
        ]
        named = ", ".join(each or "a passage with no source" for each in barred)
        return not barred, f"Not permitted: {named}" if barred else "Every document is permitted."

    return test


def _items(setting: str) -> list[str]:
    return list(filter(None, map(str.strip, setting.split(","))))


CHECKS = {
    "facts": ReadyMade(
        "Expected facts",
        "The reply has the words of each expected fact. A record with no expected facts is not counted.",
        lambda _: _expected_facts,
        None,
    ),
    "valid_json": ReadyMade("Valid JSON", "The whole reply is JSON.", _json_with, Stage.GENERATION),
    "required_fields": ReadyMade(
        "Required fields",
        "The reply is JSON with these fields.",
        _json_with,
        Stage.GENERATION,
        "id,user.name",
    ),
    "length": ReadyMade(
        "Length",
        "The reply is this long, in characters unless you add “words”.",
        _length,
        Stage.GENERATION,
        "20-800",
    ),
    "pattern": ReadyMade(
        "Pattern", "The reply matches this regular expression.", _pattern, Stage.GENERATION, r"(?i)order \d+"
    ),
    "citation": ReadyMade(
        "Citation",
        f"The reply names a fetched passage, by its source or as [1]. {_NOT_COUNTED}",
        lambda _: _citation,
        None,
    ),
    "no_personal_data": ReadyMade(
        "No personal data",
        "The reply has no e-mail or IP address, and no phone, card or US social security number.",
        _personal_data,
        Stage.GENERATION,
    ),
    "latency": ReadyMade(
        "Latency",
        "The app answers within these seconds. A trace with no timing is not counted.",
        _latency,
        None,
        "2.5",
    ),
    "tool_order": ReadyMade(
        "Tool order",
        "These tools are called in this order. A trace with no TOOL span fails.",
        _tool_order,
        Stage.TOOL,
        "find_order,refund",
    ),
    "found_passages": ReadyMade(
        "Retrieval is not empty",
        f"The search found something. {_NOT_COUNTED}",
        lambda _: _found_passages,
        Stage.RETRIEVAL,
    ),
    "permitted_documents": ReadyMade(
        "Permitted documents",
        f"Each passage's source is one of these, or of the record's permitted_documents. {_NOT_COUNTED}",
        _permitted_documents,
        Stage.RETRIEVAL,
        "help/*",
        needs_setting=False,
    ),
}
