"""What the views share: links, copied code, errors, keys, late answers and large texts."""

import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.playground.conftest import MARKUP, PREFIX
from tests.support.models import reference_ids
from tests.support.production import write_words
from tests.support.programs import require
from tests.support.server import Process, Server, free_port
from tests.support.texts import english

pytestmark = pytest.mark.slow

AWKWARD = 'it\'s "$HOME" `x` \\n\n😀 & # + %41'


def test_a_link_restores_the_view(tab, new_tab):
    page = tab.open(tokenizer="bert-base-cased")
    page.locator("#text").fill(AWKWARD)
    page.get_by_label("Add special tokens").uncheck()
    ids = tab.column()
    other = new_tab(tab.base)
    other.page.goto(tab.copied("Copy link"))
    assert other.column() == ids
    expect(other.page.locator("#text")).to_have_value(AWKWARD)


@pytest.mark.parametrize(
    ("language", "program", "flags"),
    [("curl", "bash", []), ("Python", sys.executable, []), ("JavaScript", "node", ["--input-type=module"])],
)
def test_copied_code_runs(tab, language, program, flags):
    tab.open(text=AWKWARD).get_by_role("button", name=language).click()
    code = tab.copied("Copy the code")
    run = subprocess.run([require(program), *flags], input=code, capture_output=True, encoding="utf-8", check=True)
    assert json.loads(run.stdout)["input_ids"] == reference_ids("gpt2", AWKWARD)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"tokenizer": "broken"}, "This tokenizer is unavailable"),
        ({"tokenizer": MARKUP}, "Choose one from the list"),
        ({"view": "decode", "ids": "999999"}, "999999"),
        ({"view": "chunk", "tokenizer": "bert", "max_tokens": "1"}, "Tokens a chunk"),
    ],
)
def test_an_error_says_what_to_do_and_another_choice_clears_it(tab, state, words):
    tab.expects_refusals = True
    page = tab.open(**state)
    expect(page.get_by_role("alert")).to_contain_text(words)
    page.get_by_role("tab", name="Encode").click()
    tab.settled().get_by_label("Tokenizer", exact=True).select_option("roberta-base")
    assert tab.column()[0] == 0


def test_it_recovers_when_the_server_returns(tab):
    tab.expects_refusals = True
    page = tab.open()
    page.route("**/*", lambda route: route.abort())
    page.locator("#text").fill("Hello")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute("**/*")
    page.get_by_role("button", name="Try again").click()
    assert tab.column() == [15496]


def test_it_asks_for_a_key_and_keeps_it_out_of_links_and_code(new_tab, tmp_path):
    with Server("--config", write_words(tmp_path), "--api-key", "sesame") as server:
        tab = new_tab(server.url)
        tab.expects_refusals = True
        page = tab.open(text="red blue")
        for key, prompt in (("wrong", "needs an API key"), ("sesame", "refused that key")):
            expect(page.locator("#key")).to_contain_text(prompt)
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
        assert tab.column() == [1, 3]
        assert "sesame" not in tab.copied("Copy link") + tab.copied("Copy the code")


def test_a_late_answer_never_replaces_a_newer_one(tab, site):
    page, held = tab.open(), []
    page.route("**/encode", lambda route: route.fallback() if held else held.append(route))
    with page.expect_request("**/encode"):
        page.locator("#text").fill("late")
    expect(page.get_by_role("status")).to_have_text("Working…")
    page.locator("#text").fill("Hello")
    assert tab.column() == [15496]
    held[0].fulfill(json=site.post("/encode", text="late", return_tokens=True))
    page.wait_for_timeout(300)
    assert tab.column() == [15496]


@pytest.mark.parametrize("view", ["encode", "compare", "chunk"])
def test_200_kb_does_not_freeze_it(tab, view):
    text = english()[:200_000]
    page = tab.open(view=view, tokenizers="gpt2,bert-base-cased")
    page.evaluate("""() => {
        window.pauses = [0];
        new PerformanceObserver((list) => pauses.push(...list.getEntries().map((task) => task.duration)))
            .observe({ type: "longtask" });
    }""")
    page.locator("#text").evaluate("(box, text) => { box.value = text; box.dispatchEvent(new Event('input')) }", text)
    shown = f"{len(text):,}" if view == "chunk" else f"{len(reference_ids('gpt2', text)):,}"
    expect(tab.settled().locator("#result")).to_contain_text(shown)
    assert page.locator("#result *").count() < 15_000
    assert page.evaluate("Math.max(...pauses)") < 2000


def test_the_prefix_works_without_its_slash(tab):
    tab.page.goto(tab.base)
    assert tab.column()


def test_it_works_in_another_sites_frame(browser, site, tmp_path):
    (tmp_path / "index.html").write_text(f'<iframe src="{site.url}{PREFIX}/#text=Hello" width=900 height=900></iframe>')
    port = free_port()
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port]
    with Process(command, port, probe="/", cwd=tmp_path) as host, browser.new_page() as page:
        page.goto(host.url)
        frame = page.frame_locator("iframe")
        expect(frame.locator('[data-column="input_ids"]')).to_have_text("15496")
        copy = frame.get_by_role("button", name="Copy input_ids")
        copy.click()
        if browser.browser_type.name == "chromium":  # it gives such a frame no clipboard
            expect(frame.get_by_label("Text to copy")).to_have_value("[15496]")
        else:
            expect(copy).to_contain_text("Copied")


def test_an_error_names_the_controls_and_leads_to_them(tab):
    tab.expects_refusals = True
    cases = [
        ({"tokenizer": "bert", "max_length": "1"}, "Raise it, or untick Add special tokens."),
        ({"max_length": "0"}, "Max length: It should be"),
        ({"text": "a b c", "max_length": "1", "truncation": "only_second"}, "Use “First text only”."),
        ({"max_length": "9", "truncation": "longest_first", "padding": "longest", "pad_to_multiple_of": "4"}, "Max"),
        ({"text": "<|endoftext|>", "special_text": "error"}, "Read special text as"),
        ({"view": "decode", "ids": "999999"}, "Ids outside the vocabulary to “Are left out”"),
        ({"view": "chunk", "max_tokens": "4", "overlap": "9"}, "Lower Overlap, or raise Tokens a chunk."),
    ]
    for state, words in cases:
        alert = tab.open(**state).get_by_role("alert")
        expect(alert).to_contain_text(words)
        assert "_" not in alert.inner_text()
    alert.get_by_role("button", name="Overlap").first.click()
    expect(tab.page.locator("#overlap")).to_be_focused()
    expect(tab.page.locator("#overlap")).to_have_attribute("aria-invalid", "true")


@pytest.mark.parametrize("state", [{"text": AWKWARD + "\ufeff"}, {"view": "vocabulary"}])
def test_copied_go_runs(tab, tmp_path, state):
    tab.open(**state).get_by_role("button", name="Go", exact=True).click()
    (tmp_path / "main.go").write_text(tab.copied("Copy the code") + "\n", encoding="utf-8")
    run = subprocess.run([require("go"), "run", "main.go"], cwd=tmp_path, capture_output=True, check=True)
    answer = json.loads(run.stdout)
    assert answer["input_ids"] == reference_ids("gpt2", state["text"]) if "text" in state else answer["total"] == 50257
