"""Choosing between two replies: where pairs come from, what experts see, and the win rate."""

import json
from collections import Counter

import pytest
from pytest import approx

import alignment
from alignment.domain.pairs import Preference, preference_of, vote_for
from alignment.judging.trying import traces_to_try
from alignment.pairs.asking import start_pairs
from alignment.pairs.pair_files import PairFile
from alignment.store import index
from alignment.store.connection import connect
from tests.support.labeling import Rater, add_judge
from tests.support.model_server import verdict
from tests.support.traces import add_traces


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_vote_means_the_same_whichever_way_round_it_was_shown(is_swapped):
    for preference in Preference:
        assert preference_of(vote_for(preference, is_swapped=is_swapped), is_swapped=is_swapped) is preference
    assert vote_for(Preference.SECOND, is_swapped=is_swapped) == ("A" if is_swapped else "B")


def test_two_versions_are_voted_on_blind_and_judges_are_held_against_the_votes(store, samepage, model):
    def rows(version, word):
        said = ["Same", *(f"{word} {n}" for n in range(1, 13))]
        return [
            {
                "inputs": f"Q{n}",
                "outputs": {"text": text, "by": version, "meta": {"model": version, "tokens": n}},
                "tags": {"app_version": version},
            }
            for n, text in enumerate(said)
        ]

    traces = add_traces(store, [*rows("old-app", "Curt"), *rows("new-app", "Kind")])
    model.answer = lambda request: verdict("no" if "Curt 1" in request.user else "yes")
    judge = alignment.create_judge(store, alignment.draft_judge("polite", "Polite?", model="openai:/m"))
    alignment.score(store, judge, all_traces=True)
    assert "old-app" in samepage("pairs", "start", "--versions", "old-app", "v9", status=1)
    started = samepage("pairs", "start", "p", "--versions", "old-app", "new-app")
    assert (started["pairs"], started["left_out"], started["win_rate"]) == (
        12,
        {"both replies are the same": 1},
        None,
    )

    assert "12 pairs to vote on" in samepage("note")["text"]

    rater, shown_first = Rater(store, "ann", judge), Counter()
    while (card := next(iter(rater.cards.values())))["trace"] not in traces:
        assert "-app" not in json.dumps(card) and "Reply B" in card["html"]
        is_first = card["html"].index("Kind") < card["html"].index("Curt")
        shown_first[is_first] += 1
        rater.send(rater.entry("tie" if "Q2<" in card["html"] else "A" if is_first else "B"))
    assert shown_first.total() == 12

    found = samepage("pairs", "show", "p")
    assert (found["wins"], found["losses"], found["ties"], found["finding"]) == (11, 0, 1, "better")
    assert found["win_rate"]["value"] == approx(11.5 / 12) and 0.5 < found["win_rate"]["low"] < 0.9
    [siding] = found["judges"]  # It fails "Curt 1", 10, 11 and 12, and passes both replies elsewhere.
    assert (siding["same"]["count"], siding["same"]["n"], siding["other"], siding["neither"]) == (4, 11, 0, 7)
    # A pair is no trace of the app, even with a vote.
    assert {trace.trace_id for trace in index.trace_infos(store.fresh())} == set(traces)
    assert {row["trace_id"] for row in samepage("traces")["traces"]} == set(traces)
    assert {trace.trace_id for trace in traces_to_try(store, judge)} <= set(traces)
    assert [each.name for each in alignment.standings(store)] == ["polite"]


def test_votes_go_through_files(store, samepage, tmp_path):
    task = tmp_path / "pairs.csv"
    task.write_text("prompt,old,new,winner\nQ1,=1+1,two,new\nQ2,a,b,A\nQ3,c,d,\nQ4,e,,tie\n")
    start = ["pairs", "start", "p", "--file", task]
    assert "--reply" in samepage(*start, status=1)
    start += ["--reply", "old", "--reply", "new"]
    assert "no rater" in samepage(*start, status=1)
    first = samepage(*start, "--rater", "ann")
    assert (first["sides"], first["pairs"], first["wins"], first["losses"]) == (["old", "new"], 3, 1, 1)
    assert samepage(*start, "--rater", "ann") == first

    for extension in ("csv", "xlsx", "jsonl"):
        path = tmp_path / f"votes.{extension}"
        assert samepage("pairs", "export", "p", path)["rows"] == 3
        assert samepage("pairs", "start", "p", "--file", path) == first
        copy = connect(store.uri, f"{store.experiment_name}-{extension}", create=True)
        found = start_pairs(copy, file=PairFile(path))
        assert (found.name, found.pairs, found.wins, found.losses) == ("old vs new", 3, 1, 1)
    assert {json.loads(line)["reply_a"] for line in path.read_text().splitlines()} == {"=1+1", "a", "c"}

    moved = alignment.copy_experiment(store, store.uri, f"{store.experiment_name}-moved").target
    for file in (PairFile(task, replies=("old", "new"), rater="ann"), PairFile(path)):
        assert start_pairs(moved, "p", file=file).pairs == 3

    judge = add_judge(store)
    assert len(Rater(store, "bo", judge).cards) == 1
    samepage("pairs", "close", "p")
    assert not Rater(store, "cy", judge).cards
    task.write_text("prompt,old,new,winner\nQ1,x,y,maybe\n")
    assert "Row 2: 'maybe' is no vote" in samepage(*start, "--rater", "ann", status=1)
    task.write_text("prompt,old,new,name_a,name_b\nQ1,x,y,v1,v2\nQ2,x,y,v2,v1\n")
    assert "Row 3 names other sides" in samepage(*start, status=1)


def test_the_human_votes_of_mt_bench(store, shared_data, tmp_path):
    lines = (shared_data / "tasks/mtbench_pairwise/rows.jsonl").read_text(encoding="utf-8").splitlines()
    rows = list(map(json.loads, lines))
    for row in rows:
        row["reply_a"], row["reply_b"] = (
            row.pop("outputs").removeprefix("### model_a\n").split("### model_b\n")
        )
    (path := tmp_path / "votes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = start_pairs(store, file=PairFile(path, verdicts=["recorded_judges.gpt-4o"]))

    worth = {"model_a": 0, "tie": 0.5, "model_b": 1}
    shares = [sum(worth[each["value"]] for each in row["labels"]) / len(row["labels"]) for row in rows]
    assert (found.pairs, found.votes, found.finding) == (120, 246, "inconclusive")
    assert found.win_rate.value == approx(sum(shares) / 120)
    picks = [
        (worth[row["recorded_judges"]["gpt-4o"]], s > 0.5)
        for row, s in zip(rows, shares, strict=True)
        if s != 0.5
    ]
    assert (found.judges[0].same.count, found.judges[0].same.n) == (sum(a == b for a, b in picks), len(picks))
