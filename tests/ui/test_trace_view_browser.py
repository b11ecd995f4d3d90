import base64
from dataclasses import replace

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from alignment.domain.case import Case, Part, Passage
from alignment.store.cases import case_of
from alignment.ui.trace_view import TRACE_CSS, TRACE_JS, trace_html
from tests.support.recorded import ANSWER, FRAMEWORKS, RECORDED

READS = {Part.REQUEST, Part.REPLY, Part.PASSAGES}
THEMES = {"light": ("#17212B", "#FFFFFF", "#0B62AD"), "dark": ("#E9EEF3", "#10161D", "#2877C2")}


def show(page, *views, script=True, theme="light"):
    ink, paper, accent = THEMES[theme]
    colours = f"--st-text-color:{ink};--st-background-color:{paper};--st-primary-color:{accent}"
    page.set_content(
        f'<!doctype html><html lang="en"><title>Trace</title><style>{TRACE_CSS}</style>'
        f'<body style="{colours};background:{paper}"><main>{"".join(views)}</main>'
    )
    if script:
        page.add_script_tag(content=TRACE_JS + 'document.querySelectorAll(".trace").forEach(enhanceTrace);')


def current_match(page):
    return page.evaluate(
        """() => [...CSS.highlights.get("trace-current")].map((range) => {
          const { top, bottom } = range.getBoundingClientRect();
          return [range.toString(), top >= 0 && bottom > top && bottom <= innerHeight];
        })"""
    )


def test_the_exact_text_needs_no_script_and_switches_one_view(page):
    show(page, *[trace_html(RECORDED["openai_chat"], READS)] * 2, script=False)
    page.get_by_text("Show exact text").first.click()
    first, second = page.locator(".t-reply").all_inner_texts()
    assert ANSWER in first
    assert "Avoid it." in second and "**" not in second


def test_search_crosses_formatting_and_opens_folds(page):
    long = Passage("filler line\n" * 5000 + "Avoid IT. Together (a+b)\n" + "filler line\n" * 500)
    show(page, trace_html(Case("t", "Q", ANSWER, (long,)), {Part.REQUEST, Part.REPLY}))
    field, count = page.get_by_role("searchbox"), page.locator("output")
    field.fill("avoid it. together")
    expect(count).to_have_text("1 of 2")
    assert current_match(page) == [["Avoid it. Together", True]]
    field.press("Enter")
    page.wait_for_timeout(100)  # The match must still be in view once the opened text is laid out.
    assert current_match(page) == [["Avoid IT. Together", True]]
    expect(count).to_be_in_viewport()
    page.get_by_label("Next match").click()
    expect(count).to_have_text("1 of 2")
    field.fill("(a+b)")
    expect(count).to_have_text("1 of 1")
    field.fill("absent")
    expect(count).to_have_text("Not found")
    expect(page.locator("details[open]")).to_have_count(0)


def test_digits_reach_the_page_after_a_click_but_not_from_the_search_field(page):
    show(page, trace_html(RECORDED["openai_chat"], READS))
    page.evaluate("() => { keys = []; onkeydown = (event) => keys.push(event.key + event.target.tagName); }")
    page.get_by_text("Show exact text").click()
    page.keyboard.press("1")
    page.get_by_role("searchbox").press_sequentially("2")
    page.get_by_label("Next match").click()
    page.keyboard.press("3")
    page.get_by_role("searchbox").press("Escape")
    page.keyboard.press("4")
    assert page.evaluate("keys") == ["1BODY", "3BODY", "4BODY"]


def test_trace_text_runs_nothing_and_loads_nothing(page):
    requests = []
    page.route("**/*", lambda route: (requests.append(route.request.url), route.abort()))
    text = '<script>ran=1</script><img src="http://localhost/a" onerror="ran=1"> ![b](http://localhost/b)'
    show(page, trace_html(Case("t", {text: text}, text, (Passage(text, text),)), READS))
    assert page.locator(".trace").inner_text().count("<script>ran=1</script>") == 5
    assert (page.evaluate("window.ran"), page.locator("img, a").count(), requests) == (None, 0, [])


def test_passages_stand_beside_the_reply_and_stack_on_a_tablet(page):
    show(page, trace_html(Case("t", "Q", "x" * 500, (Passage("y" * 500, "z" * 300),)), READS))
    reply, passages = page.locator(".t-reply"), page.locator(".t-passages")
    assert reply.bounding_box()["y"] == passages.bounding_box()["y"]
    page.set_viewport_size({"width": 768, "height": 1024})
    assert reply.bounding_box()["x"] == passages.bounding_box()["x"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 768


def test_each_block_takes_its_own_direction(page):
    show(page, trace_html(Case("t", "מה השעה?", "**مرحبا** بك\n\n- واحد\n\nHello\n\n你好"), READS))
    blocks = page.locator(".t-request .t-text, .t-formatted > *")
    directions = blocks.evaluate_all("(blocks) => blocks.map((block) => getComputedStyle(block).direction)")
    assert directions == ["rtl", "rtl", "rtl", "ltr", "ltr"]


def test_long_text_folds_on_screen_and_prints_whole(page):
    show(page, trace_html(Case("t", "Q", "line\n" * 10_000), READS), script=False)
    assert page.locator(".t-reply").bounding_box()["height"] < 1500
    page.emulate_media(media="print")
    assert page.locator(".t-reply").bounding_box()["height"] > 10_000 * 20


@pytest.mark.parametrize("theme", THEMES)
def test_axe_finds_nothing(page, theme):
    table = Case(
        "t", "Q", "## Doses\n| a | b |\n|-|-|\n| 1 | 2 |\n\n```py\nx\n```", expectations={"facts": ["a"]}
    )
    cases = [table, *(RECORDED[name] for name in ("langchain_rag", "anthropic_tools", "failure"))]
    show(
        page,
        "<h1>Traces</h1>",
        *(trace_html(case, {Part.TRACE, Part.EXPECTATIONS}) for case in cases),
        theme=theme,
    )
    page.locator("h1").evaluate("(title) => (title.style.color = 'var(--st-text-color)')")
    page.locator(".t-fold").evaluate_all("(folds) => folds.forEach((fold) => (fold.open = true))")
    page.get_by_role("searchbox").first.fill("a")
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


def test_an_image_shows_a_pdf_opens_and_no_address_is_fetched(page):
    case = case_of(FRAMEWORKS["bedrock_image"])
    letter = base64.b64encode(b"%PDF-1.4" + bytes(50)).decode()
    outside = {"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/a.png"}}
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    show(page, "<h1>Trace</h1>", trace_html(replace(case, outputs=[outside, letter]), READS))
    image = page.get_by_role("img")
    expect(image).to_have_js_property("naturalWidth", 8)
    image.click()
    assert image.bounding_box()["width"] > 500
    with page.expect_download() as opened:
        page.get_by_role("link", name="Open the attached PDF").click()
    assert opened.value.path().read_bytes().startswith(b"%PDF")
    assert not [url for url in fetched if url.startswith("http")]
    assert not Axe().run(page).violations_count
