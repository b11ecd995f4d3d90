"""A built-in as a `make_judge` judge. Its own prompt is fixed, so only this form can send what it learns."""

from dataclasses import replace

from alignment.domain.case import Part
from alignment.domain.scale import Kind
from alignment.judges.builtins import builtin_of
from alignment.judges.definition import TURN_TOOLS_LINE, Definition, as_plain_text, instructions_for

_SETTINGS = {
    "should_exact_match": "They must match the expected calls exactly.",
    "should_consider_ordering": "The order of the calls matters.",
}


def restated(definition: Definition) -> Definition:
    """Return a built-in as a `make_judge` judge with the same name, model, answers and `reads`.

    Any other judge comes back as it is.
    """
    if not definition.builtin:
        return definition
    builtin, options = builtin_of(definition.builtin, definition.description), definition.options
    if builtin.criteria is None:
        instructions = definition.instructions + (
            f"\n{TURN_TOOLS_LINE}" if Part.TOOLS in builtin.reads else ""
        )
    else:
        lines = [builtin.question, builtin.criteria, guidance_of(definition)]
        lines += [text for setting, text in _SETTINGS.items() if options.get(setting)]
        lines += ["Answer yes or no."] * (builtin.scale.kind is Kind.PASS_FAIL)
        instructions = instructions_for("\n".join(filter(None, lines)), builtin.reads)
    level = {key: value for key, value in options.items() if key == "session_level"}
    return replace(
        definition,
        builtin=None,
        instructions=instructions,
        description=builtin.question,
        options={**level, "generate_rationale_first": True},
    )


def guidance_of(definition: Definition) -> str:
    """Return the guidelines that a built-in was given, which its raters need too."""
    given = definition.options.get("guidelines") or []
    lines = [f"- {as_plain_text(each)}" for each in ([given] if isinstance(given, str) else given)]
    return "\n".join(["The guidelines:", *lines]) if lines else ""
