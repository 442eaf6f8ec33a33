"""Headless Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.servers import Unavailable

NAMES = ("chromium", "chromium-browser", "google-chrome")
DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 360, "height": 740}
# A live page waits seconds between refreshes, and a test need not.
HURRY = "{ const wait = setTimeout; window.setTimeout = (call, ms, ...rest) => wait(call, Math.min(ms, 250), ...rest) }"

expect.set_options(timeout=45_000)


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, NAMES)), None)
    if path is None:
        raise Unavailable("install Chromium and put it on PATH (Debian: apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


class Tab:
    """A page, with all that it asked the network for and all that went wrong in it."""

    def __init__(self, browser, viewport=DESKTOP, **options):
        self.page = browser.new_page(viewport=viewport, **options)
        self.page.add_init_script(HURRY)
        self.requests, self.problems = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("console", lambda message: message.type == "error" and self.problems.append(message.text))
        self.page.on("dialog", lambda dialog: (self.problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))

    def texts(self, selector):
        return [text.strip() for text in self.page.locator(selector).all_text_contents()]

    def bar_heights(self):
        return self.page.locator("#shown .point path").evaluate_all("bars => bars.map(bar => bar.getBBox().height)")
