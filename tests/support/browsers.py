"""Starting and waiting for a Chromium, for browser tests and benchmarks."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import expect

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--disable-gpu",
    # Each new context would load two pages for the address bar, and a spare renderer. This flag replaces
    # Playwright's own list, so the second and third lines repeat what matters of that.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,PaintHolding,"
    "LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,Translate",
]

# Without a GPU, drawing spinners and fades takes the processor from the app that the test is waiting for.
NO_ANIMATION = """{
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("*,::before,::after { animation-duration: 0s !important; transition: none !important }");
  document.adoptedStyleSheets.push(sheet);
}"""


def launch_browser(playwright):
    """The browser in SAMEPAGE_BROWSER or on PATH, else Playwright's own, downloaded if need be."""
    on_path = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("SAMEPAGE_BROWSER") or next(filter(None, on_path), None)
    if not path and not Path(playwright.chromium.executable_path).exists():
        install = subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=False)
        if install.returncode:
            raise RuntimeError(
                "The browser tests need Chromium or Chrome, and the download failed. Install one "
                "(`apt-get install chromium`), or set SAMEPAGE_BROWSER to its path."
            )
    expect.set_options(timeout=60_000)
    return playwright.chromium.launch(executable_path=path, args=_QUIET)


def reload_until(page, locator):
    """A screen may show what it read two seconds ago, so a change by another process can take a reload."""
    deadline = time.monotonic() + 60
    while True:
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        expect(page.locator("[data-test-script-state=notRunning]")).to_be_visible()
        if locator.is_visible():
            return
        assert time.monotonic() < deadline, f"{locator} did not appear."
        page.reload()


def wait_until_drawn(page):
    """A click or a key that comes while the script is drawing can meet a button that is on its way out."""
    page.wait_for_selector("[data-testid=stApp][data-test-script-state=notRunning]")
    page.wait_for_function("!document.querySelector('[data-stale=true], [data-testid=stSkeleton]')")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
