"""Nothing that somebody typed is lost or shown stale, and their place is kept: samples, the history and paging."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.texts import english

pytestmark = pytest.mark.slow


def test_a_sample_can_be_undone(tab):
    page = tab.open()
    text = page.locator("#text")
    text.fill("my own words")
    for sample in ("Prose", "Code"):
        page.get_by_role("button", name=sample, exact=True).click()
    page.keyboard.press("Control+z")
    expect(text).to_have_value("my own words")

    page.get_by_role("button", name="Prose").click()
    text.fill("an edit after the sample")
    for restored in ("my own words", "an edit after the sample"):
        page.get_by_role("button", name="Undo").click()
        expect(text).to_have_value(restored)


def test_the_options_outlast_a_change_of_tokenizer(tab):
    page = tab.open(text="one two three", max_length="2", add_special_tokens="false", skip_special_tokens="true")
    tab.choose("bert-base-cased")
    expect(page.get_by_label("Max length")).to_have_value("2")
    assert tab.column() == [1141, 1160]
    expect(tab.visit("Decode").get_by_label("Skip special tokens")).to_be_checked()


def test_there_is_no_code_to_copy_while_the_input_is_invalid(tab):
    page = tab.open(text="Hello", max_length="5")
    page.get_by_label("Max length").press("End")
    page.keyboard.type("e")
    expect(tab.settled().get_by_role("alert")).to_contain_text("Max length: Enter a whole number")
    expect(page.get_by_label("Copy the code")).to_be_hidden()
    page.keyboard.press("Backspace")
    expect(tab.settled().get_by_label("The request as code")).to_contain_text('"max_length":5')


def test_the_address_has_only_what_is_on_show_and_a_reload_loses_nothing(tab):
    page = tab.open(text="secret", pair="true", text_pair="hidden")
    page.get_by_label("Add a second text").uncheck()
    assert "hidden" not in tab.copied("Copy link")
    tab.visit("Decode").locator("#ids").fill("995")
    page.wait_for_function("() => location.hash.includes('995')")
    assert parse_qs(urlsplit(page.evaluate("location.href")).fragment) == {"view": ["decode"], "ids": ["995"]}
    page.reload()
    expect(tab.visit("Encode").locator("#text")).to_have_value("secret")


def test_back_and_forward_move_between_views(tab):
    page = tab.open()
    page.locator("#text").fill("typed just now")
    tab.visit("Decode").locator("#ids").fill("995")
    tab.visit("Vocabulary")
    for step, control, value in (
        ("back", "#ids", "995"),
        ("back", "#text", "typed just now"),
        ("forward", "#ids", "995"),
    ):
        page.evaluate(f"history.{step}()")
        expect(page.locator(control)).to_have_value(value)


@pytest.mark.parametrize(("view", "place"), [("encode", "Tokens 1,001–"), ("chunk", "Chunks 101–")])
def test_an_edit_keeps_the_page_and_the_scrolling(tab, view, place):
    page = tab.open(view=view, text="word " * 1500, max_tokens="10")
    page.get_by_label("Next page").click()
    page.locator(".strip").evaluate("strip => strip.scrollTop = 100")
    page.locator("#text").press("x")
    expect(tab.settled().locator(".pager")).to_contain_text(place)
    assert page.locator(".strip").evaluate("strip => strip.scrollTop") == 100
    page.locator("#text").fill("short")
    expect(tab.settled().locator(".strip")).to_contain_text("short")


@pytest.mark.parametrize("size", [(360, 640), (1280, 600)])
def test_the_inspector_is_on_the_screen_with_the_token(new_tab, tab, size):
    page = new_tab(tab.base, viewport=dict(zip(("width", "height"), size, strict=True))).open(text=english()[:3000])
    page.locator(".token").first.click()
    expect(page.locator(".inspector")).to_be_in_viewport(ratio=1)
    page.keyboard.press("End")
    expect(page.locator(".inspector")).to_be_in_viewport(ratio=1)
    token, inspector = (page.locator(it).bounding_box() for it in (".token.active", ".inspector"))
    assert 0 <= token["y"] <= inspector["y"] - token["height"]
