"""The docs' links lead somewhere, and the two references agree with the code."""

import inspect
import re

import pytest

import alignment.api
from alignment.cli import main
from tests.support.manual import PAGES, ROOT, code_in, documented, rows_of, text_of

COMMON_FLAGS = {"--json", "--tracking-uri", "--experiment", "--experiment-id"}
CAP_FLAGS = {"--max-calls", "--max-tokens", "--max-dollars"}
FOR_THE_SCREENS = {"key", "metadata", "tries", "cause", "by_hand"}  # A script has no use for them.


def anchors_of(path):
    headings = re.findall("^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    plain = (re.sub(r"\]\(.*?\)|[^\w -]", "", heading) for heading in headings)
    return {heading.lower().replace(" ", "-") for heading in plain}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def commands(group=main, above=""):
    for name, command in group.commands.items():
        yield above + name, command
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")


def test_each_command_is_listed_with_its_own_flags():
    for name, command in commands():
        flags = {flag for each in command.params for flag in each.opts if flag.startswith("--")}
        assert (flags >= CAP_FLAGS) == ("a cap" in documented(name)), name
        shared = COMMON_FLAGS | CAP_FLAGS
        assert {word for word in code_in(documented(name)) if word.startswith("--")} == flags - shared, name


def test_every_variable_is_listed():
    source = [*(ROOT / "alignment").rglob("*.py"), *(ROOT / "pages").glob("*.py"), ROOT / "app.py"]
    pattern = re.compile(r"SAMEPAGE_[A-Z_]+")
    used = {name for path in source for name in pattern.findall(path.read_text(encoding="utf-8"))}
    assert set(pattern.findall(text_of("commands.md").partition("## Environment")[2])) == used


def test_every_call_is_listed_with_its_own_arguments():
    named = {re.split("[(.]", code)[0] for code in code_in(text_of("python.md").partition("## Reference")[2])}
    assert set(alignment.api.__all__) <= named
    for cell, *_ in rows_of("python.md"):
        if not (call := re.match(r"`(\w+)(\(.*\))`", cell)):
            continue
        real = dict(inspect.signature(getattr(alignment, call[1])).parameters)
        assert bool(real.pop("progress", None)) == cell.endswith("†"), cell
        written = inspect.signature(eval(f"lambda {call[2][1:-1]}: None")).parameters
        assert list(written) == [name for name in real if name not in FOR_THE_SCREENS], cell
        for name, parameter in written.items():
            assert parameter.kind == real[name].kind, cell
            assert parameter.default in (..., real[name].default), cell


def test_the_architecture_names_only_files_that_exist():
    named = re.findall(r"`([\w/]+\.(?:py|js)|[\w/]+/)`", (ROOT / "docs" / "architecture.md").read_text())
    paths = [
        f"/{each.relative_to(ROOT).as_posix()}{'/' * each.is_dir()}"
        for folder in ("alignment", "pages", "tests")
        for each in (ROOT / folder, *(ROOT / folder).rglob("*"))
    ]
    missing = {name for name in named if not any(path.endswith(f"/{name}") for path in paths)}
    assert len(named) > 50 and not [name for name in missing if not (ROOT / name).exists()]
