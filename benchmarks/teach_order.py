"""Replays labeling: held-out kappa after 50 teach labels from the queue, against 50 and 100 random ones.

python -m benchmarks.teach_order --tasks DIR
"""

import statistics
import time

from alignment.judges.embedded import answer_cases
from alignment.labeling.teach_order import BATCH, POOL, LabelledText, TeachCandidate, next_to_teach, text_of
from alignment.optimizers.linear_head import refitted_probabilities
from alignment.progress import silent
from benchmarks.embedded_alignment import (
    aligned_on,
    chosen_task,
    judge_for,
    kappa_on,
    mean_with_margin,
    parse_options,
)
from benchmarks.tasks import Row, Task

QUEUED, RANDOM = 50, 100
KNOWLEDGE = ("probabilities", "verdicts", "text")


def replay(task: Task, teach: list[Row], knows: str) -> list[Row]:
    """The rows that the queue asks for. Its pool is the first `POOL` unlabelled ones, in random order."""
    judge, rows = judge_for(task), {row.case.trace_id: row for row in teach[: POOL + QUEUED]}
    ids = list(rows)
    answers = () if knows == "text" else answer_cases(judge, task.scale, [rows[i].case for i in ids], silent)
    verdicts = {ids[at]: answer.value for at, answer in answers}
    chosen: list[str] = []
    while len(chosen) < min(QUEUED, len(rows)):
        pool = [i for i in ids if i not in chosen][:POOL]
        probabilities = [()] * len(pool)
        if knows == "probabilities":
            taught = [(rows[i].case, rows[i].value) for i in chosen]
            probabilities = refitted_probabilities(
                judge, task.scale, taught, [rows[i].case for i in pool], silent
            )
        candidates = [
            TeachCandidate(i, text_of(rows[i].case), verdicts.get(i), chances)
            for i, chances in zip(pool, probabilities, strict=True)
        ]
        labelled = [LabelledText(text_of(rows[i].case), rows[i].value, verdicts.get(i)) for i in chosen]
        chosen += next_to_teach(task.scale, candidates, labelled, BATCH)
    return [rows[i] for i in chosen]


def milliseconds_to_choose(task: Task) -> float:
    labelled = [LabelledText(text_of(row.case), row.value) for row in task.rows[:RANDOM]]
    candidates = [
        TeachCandidate(row.case.trace_id, text_of(row.case)) for row in task.rows[RANDOM : RANDOM + 500]
    ]
    start = time.process_time()
    next_to_teach(task.scale, candidates, labelled, BATCH)
    return (time.process_time() - start) * 1000


def main() -> None:
    options = parse_options(__doc__)
    columns = [
        f"{QUEUED} random",
        f"{RANDOM} random",
        *(f"{QUEUED} queued by {knows}" for knows in KNOWLEDGE),
    ]
    print(f"| Task | {' | '.join(columns)} | Choosing among 500 |\n{'|---' * (len(columns) + 2)}|")
    leads = []
    for name in options.names:
        task = chosen_task(options, name)
        kappas, negatives = [], []
        for draw in range(options.draws):
            teach, held_out = task.split(draw)
            choices = [teach[:QUEUED], teach[:RANDOM], *(replay(task, teach, knows) for knows in KNOWLEDGE)]
            kappas.append([kappa_on(task, aligned_on(task, rows), held_out) for rows in choices])
            negatives.append(
                [statistics.mean(task.scale.is_negative(row.value) for row in rows) for rows in choices]
            )
        cells = [
            f"{statistics.mean(kappa):.3f} ({statistics.mean(share):.0%})"
            for kappa, share in zip(zip(*kappas, strict=True), zip(*negatives, strict=True), strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} | {milliseconds_to_choose(task):.0f} ms |", flush=True)
        leads.append([queued - random for _, random, queued, *_ in kappas])
    lead = mean_with_margin([statistics.mean(draw) for draw in zip(*leads, strict=True)])
    print(f"\nIn brackets: the share of negative labels.\n{columns[2]}, less {columns[1]}: {lead}")


if __name__ == "__main__":
    main()
