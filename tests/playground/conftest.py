"""Chromium against a live server. Every test also fails on a console error, or on a request that leaves the site."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.library import write_config
from tests.support.production import words, write_words
from tests.support.programs import require
from tests.support.server import ROOT, Server

PREFIX = "/api/tokens"
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"

expect.set_options(timeout=60_000)  # a first request may wait for a download


class Tab:
    """A page of the site at `base`, with all that went wrong in it."""

    def __init__(self, context, base):
        self.page, self.base = context.new_page(), base
        self.problems = []
        self.expects_refusals = False
        """Chromium logs an error for each answer that is not a success."""
        self.page.on("console", self._on_console)
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.problems.append("A script ran"), dialog.dismiss()))
        self.page.on("request", self._on_request)

    def open(self, **state):
        self.page.goto(f"{self.base}/#{urlencode(state)}")
        return self.settled()

    def settled(self):
        expect(self.page.locator("#output")).to_have_attribute("aria-busy", "false")
        return self.page

    def figure(self, name):
        return self.settled().locator(f'[data-figure="{name}"]').inner_text()

    def column(self, name="input_ids"):
        return [int(cell) for cell in self.settled().locator(f'[data-column="{name}"]').inner_text().split()]

    def detail(self, name):
        return self.page.locator(f'[data-detail="{name}"]')

    def copied(self, button):
        button = self.page.get_by_role("button", name=button, exact=True).element_handle()
        button.click()
        self.page.wait_for_function("button => button.textContent.startsWith('Copied')", arg=button)
        return self.page.evaluate("navigator.clipboard.readText()")

    def _on_console(self, message):
        if message.type == "error" and not (self.expects_refusals and "Failed to load resource" in message.text):
            self.problems.append(message.text)

    def _on_request(self, request):
        if request.url != self.base and not request.url.startswith(f"{self.base}/"):
            self.problems.append(f"A request to {request.url}")


@pytest.fixture(scope="package")
def browser():
    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """The packaged tokenizers, one whose vocabulary is markup and one that cannot load, under a path prefix."""
    folder = write_words(tmp_path_factory.mktemp("site"))
    markup = words(description=MARKUP, added_tokens=[{"text": MARKUP}])
    write_config(folder, {"markup": markup, "broken": words(source={"type": "word_level", "vocab": "./gone.json"})})
    with Server("--config", ROOT / "configs", "--config", folder, "--root-path", PREFIX) as running:
        yield running


@pytest.fixture
def new_tab(browser):
    tabs = []

    def make(base, **options):
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
        tabs.append(Tab(context, base))
        return tabs[-1]

    yield make
    for tab in tabs:
        tab.page.context.close()
    assert not [problem for tab in tabs for problem in tab.problems]


@pytest.fixture
def tab(new_tab, site):
    return new_tab(site.url + PREFIX)
