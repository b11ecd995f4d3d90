"""Retake the tour's pictures from a running demo, once it has aligned `grounded`.

SAMEPAGE_HOME=$(mktemp -d) samepage demo
python -m docs.take_screenshots [http://localhost:8501]

It starts a meeting, an evaluation and a session there. It saves no label and adopts nothing.
"""

import io
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.support.browsers import launch_browser

IMAGES = Path(__file__).parent / "images"
WIDTH, HEIGHT = 1280, 720
SCREENS = {  # Each with something that shows once it is drawn.
    "failures": ".js-plotly-plot",
    "traces": "text=Held-out answers are hidden",
    "judges": "text=What the judge is told",
    "readiness": ".st-key-balance .point",
    "align": "text=See agreement",
    "agreement": ".st-key-overview_1 .point",
}
_DRAWN = """() => document.querySelector("[data-test-script-state=notRunning]")
    && ![...document.querySelectorAll("[data-testid=stSkeleton]")].some((each) => each.checkVisibility())"""


def save(page, name, shows, height=HEIGHT):
    page.set_viewport_size({"width": WIDTH, "height": height})
    page.locator(shows).filter(visible=True).first.wait_for()
    page.wait_for_function(_DRAWN)
    page.mouse.move(WIDTH - 1, HEIGHT - 1)
    page.wait_for_timeout(2000)
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    page.set_viewport_size({"width": WIDTH, "height": HEIGHT})
    picture.quantize(256, Image.Quantize.MEDIANCUT).save(IMAGES / f"{name}.png", optimize=True)


def take_labeling(page, address):
    page.goto(f"{address}/team?judge=grounded&tab=Sessions+and+links")
    page.get_by_role("textbox", name="Raters, one a line").fill("rater_1\nrater_2\nrater_3")
    page.get_by_role("textbox", name="The session’s name").fill("First round")
    page.get_by_role("button", name="Start the session").click()
    page.get_by_text("Nothing is labelled yet.").wait_for()
    page.reload()
    save(page, "team", "text=Nothing is labelled yet.")
    page.goto(f"{address}/label?rater=rater_1")
    page.locator(".t-reply").wait_for()
    page.get_by_test_id("stSidebar").hover()
    page.get_by_test_id("stSidebarCollapseButton").get_by_role("button").click()
    page.locator("#reading").focus()
    save(page, "label", ".t-reply")


def take_tour(page, address):
    def go_to(screen):
        page.goto(f"{address}/{screen}?judge=grounded")

    page.goto(address)
    save(page, "home", "text=Align the judge")
    for screen, shows in SCREENS.items():
        go_to(screen)
        save(page, screen, shows, height=880 if screen == "agreement" else HEIGHT)

    go_to("meeting")
    page.get_by_role("button", name="Start the meeting").click()
    page.wait_for_url("**step=1**")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    save(page, "meeting", ".r-reader .t-reply")

    go_to("evaluate")
    start, compare = page.get_by_text("Evaluate both versions"), page.get_by_role("tab", name="Compare")
    start.or_(compare).wait_for()
    if start.is_visible():
        start.click()
    compare.click()
    save(page, "evaluate", ".js-plotly-plot")
    take_labeling(page, address)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        size = {"width": WIDTH, "height": HEIGHT}
        window = launch_browser(playwright).new_page(viewport=size, device_scale_factor=1.5)
        window.set_default_timeout(180_000)
        take_tour(window, sys.argv[1] if sys.argv[1:] else "http://localhost:8501")
