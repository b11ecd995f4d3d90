"""A gate's decision as Markdown, for a CI job's summary."""

import re

from alignment.evaluation.gate import Decision
from alignment.ui.text import plain

_HARMLESS_WORD = re.compile(r"[(“']?[^\W_]+([_'-][^\W_]+|\.\d+)*%?[)”']?[,;:.]?")


def gate_markdown(decision: Decision) -> str:
    lines = [f"## {_text(decision.headline)}", ""]
    for each in decision.contenders:
        run = each.evaluation.run
        outcome = "eliminated" if each.why_it_fell else "chosen" if each is decision.winner else "passes"
        data = f"{_text(run.dataset or 'traces')}{f', version `{run.version}`' * bool(run.version)}"
        lines += [f"### {_text(each.name)}: {outcome}", ""]
        lines += [f"- {_text(reason)}" for reason in each.why_it_fell]
        if each.objective is not None:
            lines.append(f"- The objective, {_text(decision.objective)}, is {each.objective:.4g}")
        lines += ["", "| Threshold | Needed | Measured | Result | Detail |", "|---|---|---|---|---|"]
        lines += [
            f"| {_text(h.name)} | {h.needed} | {h.measured} | {'met' if h.met else '**missed**'} "
            f"| {_text(h.detail)} |"
            for h in each.hurdles
        ]
        lines += ["", f"Run `{run.run_id}`, on {data}.", ""]
    return "\n".join(lines)


def _text(text: object) -> str:
    """Escape text only where it has to be, since a CI log shows the Markdown raw."""
    return " ".join(word if _HARMLESS_WORD.fullmatch(word) else plain(word) for word in str(text).split())
