"""Files as people save them read like clean ones, and broken ones name their row."""

import csv
import io
import json
import tomllib
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.label import ADJUDICATION
from alignment.errors import SamepageError
from alignment.files import limits, mapping
from alignment.files.entries import read_entries
from alignment.files.label_cells import typed
from alignment.files.reading import read_table
from alignment.files.roles import Role, Use
from alignment.files.spreadsheets import spreadsheet

CLEAN = 'question,answer,label\n"Two, or 007?",NA,yes\n007,"None\nat all",no\n'
ROWS = [
    {"question": "Two, or 007?", "answer": "NA", "label": "yes"},
    {"question": "007", "answer": "None\nat all", "label": "no"},
]
FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": 'question;answer;label\nTwo, or 007?;NA;yes\n007;"None\nat all";no',
    "sep line": 'sep=|\nquestion|answer|label\nTwo, or 007?|NA|yes\n007|"None\nat all"|no',
    "tabs": 'question\tanswer\tlabel\nTwo, or 007?\tNA\tyes\n007\t"None\nat all"\tno\n',
    "spaced": 'question, answer, label\n"Two, or 007?", NA, yes\n007, "None\nat all", no\n',
    "title": "Review of May, second round\nExported by,owner\n\n" + CLEAN,
    "blank rows": CLEAN.replace("yes\n", "yes\n,,\n  \n---,---,---\n") + "\n\n",
    "trailing separator": CLEAN.replace("label\n", "label,\n")
    .replace("yes", "yes,")
    .replace("no\n", "no,\n"),
    "joined files": CLEAN.replace("yes\n", "yes\nquestion,answer,label\n"),
}


def rows(name, content, **options):
    data = content.encode() if isinstance(content, str) else content
    return [row.fields for row in read_table(name, data, **options).rows]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(file)
    return file.getvalue()


def entries(name, text, *uses, rater=None):
    table = read_table(name, text.encode())
    return read_entries(table, mapping.complete(table, [*uses]), rater)[0]


def said(entry):
    return [(assessment.source_id, assessment.value, assessment.rationale) for _, assessment in entry.answers]


@pytest.mark.parametrize("form", FORMS)
def test_text_files_in_many_forms(form):
    assert rows("LABELS.CSV", FORMS[form]) == ROWS


def test_a_title_above_names_that_we_do_not_know():
    assert rows("a.csv", "Round two\n\nFrage;Antwort;Note\na;b;1\n") == [
        {"Frage": "a", "Antwort": "b", "Note": "1"}
    ]


def test_tabs_without_quoting_keep_their_quotation_marks():
    assert rows("a.tsv", 'question\tanswer\nWho?\t"Help" is a song\n')[0]["answer"] == '"Help" is a song'


def test_the_sheet_with_the_table_is_read_unless_another_is_named():
    table = [["Title"], [], [None, "question", "answer", "label"], [None, "007", 4.0, True]]
    data = workbook(Notes=[["Read me", "first"]], May=table, June=[["question", "answer"], ["a", 1.5]])
    assert rows("a.xlsx", data) == [{"question": "007", "answer": "4", "label": "TRUE"}]
    assert rows("a.xlsx", data, sheet="june") == [{"question": "a", "answer": "1.5"}]
    with pytest.raises(SamepageError, match="no sheet 'July'"):
        rows("a.xlsx", data, sheet="July")


@pytest.mark.parametrize(
    "text",
    ["\n".join(map(json.dumps, ROWS)), json.dumps(ROWS, indent=2), json.dumps({"data": ROWS, "page": 1})],
)
def test_json_in_any_layout(text):
    assert rows("a.json", text) == rows("a.jsonl", text) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,answer\na,b\nc,d,e\n", "Row 3 has 3 fields"),
        ("a.csv", 'question,answer\na,b\nc,"d\ne,f\n', "Row 3 has a quotation mark"),
        ("a.csv", "question,answer\na,b\ncafé,d\n".encode("cp1252"), "Line 3 is not UTF-8"),
        ("a.csv", "question,answer\n", "no rows"),
        ("a.xlsx", "", "no rows"),
        ("a.xlsx", "question,answer\n", "cannot be opened as an Excel workbook"),
        ("a.pdf", "x", "Samepage reads .csv"),
        ("a.jsonl", '{"a": 1}\n\n{"a": 1,\n{"a": 2}\n', "starts on line 3"),
        ("a.jsonl", '{"a": 1}\n7\n', "Line 2 is not a record"),
        ("a.jsonl", '{"a": "\\ud83d"}', "Line 1 holds half of a character"),
        ("a.jsonl", '{"a": 1e999}', "too large"),
        pytest.param("a.json", "[" * 200_000, "nested more than 30", id="very deep"),
        pytest.param("a.json", '{"a":' * 70 + "1" + "}" * 70, "nested more than 30", id="deep"),
        pytest.param(
            "a.csv", "question,answer\na," + "x" * 5_000_001, "Row 2 has a field of more", id="long"
        ),
        pytest.param("a.csv", ("x," * 2001 + "x\n") * 2, "more than 2,000 columns", id="wide"),
    ],
)
def test_a_broken_file_names_its_place_and_cause(name, content, message):
    with pytest.raises(SamepageError, match=message):
        rows(name, content)


def test_size_is_limited_for_a_file_and_for_what_a_workbook_unpacks_to(monkeypatch):
    config = tomllib.loads((Path(__file__).parents[2] / ".streamlit/config.toml").read_text("utf-8"))
    assert config["server"]["maxUploadSize"] == limits.MAX_FILE_MB
    monkeypatch.setattr(limits, "MAX_FILE_MB", 1)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as parts:
        parts.writestr("xl/sharedStrings.xml", " " * 2**21)
    for name, content in (("a.xlsx", packed.getvalue()), ("a.csv", " " * 2**21)):
        with pytest.raises(SamepageError, match="larger than 1 MB"):
            rows(name, content)


@pytest.mark.parametrize(
    ("written", "value"),
    [("4,5", 4.5), ("0,125", 0.125), (" 4.0 ", 4), ("４", 4), ("TRUE", True), ("007", "007"), ("NA", "NA")],
)
def test_labels_are_typed(written, value):
    assert (typed(written), type(typed(written))) == (value, type(value))


@pytest.mark.parametrize("written", ["1,234", "#REF!"])
def test_a_doubtful_label_is_not_guessed(written):
    with pytest.raises(SamepageError):
        typed(written)


def test_raters_as_columns_rows_lists_and_records_are_the_same():
    label = Use("rating", Role.LABEL, "q")
    expected = [("rating_1", "good", "clear"), ("rating_2", "bad", "")]
    columns = "input,output,rating_1,comment_1,rating_2,comment_2\na,b,good,clear,bad,\n"
    by_row = "id,input,output,annotator,rating,notes\n1,a,b,rating_1,good,clear\n2,a,b,rating_2,bad,\n"
    lists = {"rating": ["good", "bad"], "feedback": ["clear", None]}
    records = {"rating": [{"rater": who, "value": value, "rationale": why} for who, value, why in expected]}
    by_name = {"rating": {"rating_1": "good", "rating_2": "bad"}, "why": {"rating_1": "clear"}}
    for [entry] in (
        entries("a.csv", columns, Use("rating_1", Role.LABEL, "q"), Use("Rating 2", Role.LABEL, "q")),
        entries("a.csv", by_row, label),
        *(entries("a.json", json.dumps({"input": "a", "output": "b", **f}), label) for f in (lists, records)),
        entries(
            "a.json", json.dumps({"input": "a", "output": "b", **by_name}), label, Use("why", Role.RATIONALE)
        ),
    ):
        assert said(entry) == expected


def test_rows_with_the_same_content_are_separate_unless_they_are_raters_of_one_trace():
    label = Use("label", Role.LABEL, "q")
    assert len(entries("a.csv", "input,output,label\na,b,yes\na,b,no\n", label)) == 2
    twice = "input,output,rater,label\na,b,r1,yes\na,b,r1,no\na,b,r2,yes\na,b,r2,no\n"
    assert [[value for _, value, _ in said(e)] for e in entries("a.csv", twice, label)] == [
        ["yes"] * 2,
        ["no"] * 2,
    ]
    by_id = "id,input,output,rater,label\n1,a,b,r1,yes\n2,a,b,r2,no\n1,a,b,r3,yes\n"
    assert [len(said(entry)) for entry in entries("a.csv", by_id, label)] == [2, 1]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.json",
            '{"input": "a", "output": "b", "label": [1, 2], "notes": ["x"]}',
            "2 answers, but 1 rationales",
        ),
        ("a.csv", "input,output,label\na,b,yes\n,,no\nc,d,no\n", "Row 3 has a label, but no request"),
        (
            "a.csv",
            "trace_id,label\ntr-1,yes\ntr-1,no\n",
            "Row 3 gives 'no' .* 'yes' for the same trace in row 2",
        ),
        ("a.csv", "input,output,label,Label\na,b,yes,no\n", "no column 'label'"),
    ],
)
def test_an_ambiguous_row_is_refused(name, text, message):
    with pytest.raises(SamepageError, match=message):
        entries(name, text, Use("label", Role.LABEL, "q"))


@pytest.mark.parametrize("path", ["turns.-1.text", "turns[1].text"])
def test_a_path_reaches_into_a_list(path):
    text = '{"input": "a", "turns": [{"text": "first"}, {"text": "last"}]}'
    assert entries("a.json", text, Use(path, Role.OUTPUT))[0].case.outputs == "last"


def test_a_final_column_outranks_raters_unless_it_is_each_raters_own():
    final = Use("final_score", Role.LABEL, "q")
    [alone] = entries("a.csv", "input,output,final_score\na,b,3\n", final, rater="owner")
    [by_row] = entries("a.csv", "input,output,rater,final_score\na,b,r1,3\na,b,r2,4\n", final)
    found = [(n.source_id, ADJUDICATION in n.metadata) for _, n in (*alone.answers, *by_row.answers)]
    assert found == [("owner", True), ("r1", False), ("r2", False)]


def test_a_column_that_may_hold_the_answer_never_becomes_a_tag_by_itself():
    text = '{"input": "a", "output": "b", "outcome": "bad", "metadata": {"model": "m", "gold": "bad"}}'
    assert entries("a.json", text)[0].tags == {"model": "m"}


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=20)


@given(st.lists(TEXTS, min_size=1, max_size=5), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]))
def test_any_text_survives_a_csv_file(texts, separator, line_end):
    file = io.StringIO()
    lines = [["id", "question", "answer"], *([n, text, text[::-1]] for n, text in enumerate(texts))]
    csv.writer(file, delimiter=separator, lineterminator=line_end).writerows(lines)
    assert [(r["question"], r["answer"][::-1]) for r in rows("a.csv", file.getvalue())] == [
        (t, t) for t in texts
    ]


@given(st.lists(TEXTS | st.sampled_from(["=1+1", "#REF!", "007"]), min_size=1, max_size=5))
def test_any_text_survives_a_workbook(texts):
    data = spreadsheet("xlsx", ["id", "answer"], enumerate(texts))
    assert [row["answer"] for row in rows("a.xlsx", data)] == texts


def test_text_that_looks_like_a_formula_stays_text():
    risky = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", " =1"]
    written = spreadsheet("csv", ["=name"], [[text] for text in [*risky, -1, "a;=1"]]).decode("utf-8-sig")
    assert written.splitlines() == [*(f'"\'{text}"' for text in ["=name", *risky]), "-1", '"a;=1"']
    sheet = openpyxl.load_workbook(
        io.BytesIO(spreadsheet("xlsx", ["=name"], [["=1+1"], ["x" * 40_000]]))
    ).active
    assert [cell.data_type for [cell] in sheet] == ["s"] * 3
    assert sheet["A3"].value.endswith("cut at Excel's limit]")


@pytest.mark.parametrize("orient", ["dict", "list", "index"])
def test_a_table_that_pandas_saved_by_columns_or_index_is_not_one_record(orient):
    assert rows("a.json", json.dumps(pd.DataFrame(ROWS).to_dict(orient))) == ROWS


@pytest.mark.parametrize("document", [{"about": {"v": 1}, "samples": ROWS}, {"data": {"items": ROWS}}])
def test_records_are_found_under_any_name(document):
    assert rows("a.json", json.dumps(document)) == ROWS


@pytest.mark.parametrize(
    "record", [{"inputs": {"text": "a"}, "outputs": {"text": "b"}}, {"question": "a", "turns": ROWS}]
)
def test_one_record_is_not_taken_for_a_table(record):
    assert rows("a.json", json.dumps(record)) == [record]
