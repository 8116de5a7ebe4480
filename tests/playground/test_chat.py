"""The Chat view, with a template that writes tools and has an assistant mask."""

import json

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "number", "minimum": 1.0}}}
FUNCTION = {"name": "weather", "description": "The forecast.", "parameters": SCHEMA}
CALL = {"id": "call00001", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
OPENAI = {
    "model": "agent",
    "temperature": 0,
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "name": "ann", "content": [{"type": "text", "text": "It's cold?"}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call00001", "content": "-4"},
    ],
    "tools": [{"type": "function", "function": FUNCTION}],
}
ANTHROPIC = {
    "model": "claude-sonnet-4-5",
    "system": [{"type": "text", "text": "Be "}, {"type": "text", "text": "brief.", "cache_control": {}}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Cold?"}, {"type": "text", "text": "In Oslo."}]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Look it up.", "signature": "x"},
                {"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": "Oslo", "days": 2.0}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Well?"},
                {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "-4"}]},
            ],
        },
    ],
    "tools": [{"name": "weather", "input_schema": SCHEMA}],
}
RESPONSES = {
    "model": "a-hosted-model",
    "instructions": "Be brief.",
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Cold?"}]},
        {"type": "function_call", "call_id": "t1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "t1", "output": "-4"},
    ],
    "tools": [{"type": "function", **FUNCTION}],
}


def said(*contents):
    """Turns of the user and the assistant, as the page's state."""
    return json.dumps([{"role": ("user", "assistant")[at % 2], "content": it} for at, it in enumerate(contents)])


def test_a_pasted_openai_request_gives_its_prompt_and_can_be_undone(tab, site):
    page = tab.open(view="chat", messages=said("my own"))
    fields = {name: OPENAI[name] for name in ("messages", "tools")}
    expected = site.post("/chat", tokenizer="agent", add_generation_prompt=True, **fields)
    curl = "curl https://example.com -H 'X: y' -d '{}'".format(json.dumps(OPENAI).replace("'", "'\\''"))
    for pasted in ("\ufeff" + json.dumps(OPENAI, indent=1).replace("\n", "\r\n"), curl):
        page.get_by_label("Paste a request").fill(pasted)
        assert tab.column() == expected["input_ids"]
        assert page.locator(".strip").text_content() == expected["text"]
        expect(page.locator("#paste-note")).to_have_text(
            "Read an OpenAI request: 4 messages and 1 tool. Left out: temperature."
        )
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_label("Message 1", exact=True)).to_have_value("my own")


@pytest.mark.parametrize(
    ("route", "body"),
    [("anthropic/v1/messages/count_tokens", ANTHROPIC), ("openai/v1/responses/input_tokens", RESPONSES)],
)
def test_a_pasted_request_counts_as_its_own_route_does(tab, site, route, body):
    page = tab.open(view="chat", tokenizer="agent")
    page.get_by_label("Paste a request").fill(json.dumps(body))
    assert tab.figure("Tokens") == str(site.post(f"/compat/{route}", **body | {"model": "agent"})["input_tokens"])
    expect(page.locator("#paste-note")).to_contain_text(f"This server has no {body['model']}")


def test_what_is_no_request_changes_nothing(tab):
    page = tab.open(view="chat", messages=said("my own"))
    for pasted in ('{"messages": [', "{}", "null", "7", '{"messages": [1]}', '{"messages": [], "tools": 1}'):
        page.get_by_label("Paste a request").fill(pasted)
        expect(page.locator("#paste-note")).to_contain_text("unchanged")
    expect(page.get_by_label("Message 1", exact=True)).to_have_value("my own")


def test_a_conversation_with_a_call_is_built_by_keyboard(tab, site):
    page = tab.open(view="chat", tokenizer="agent", messages=said("Cold?"))
    page.get_by_role("button", name="Add a tool").press("Enter")
    page.get_by_role("button", name="Add a message").press("Enter")
    page.get_by_label("Add a call to message 2").press("Enter")
    page.keyboard.type("weather")
    page.get_by_label("Message 2, call 1: arguments").fill(CALL["function"]["arguments"])
    page.get_by_role("button", name="Add a message").press("Enter")
    page.keyboard.type("-4")
    messages = [*json.loads(said("Cold?")), {**OPENAI["messages"][2], "content": ""}, OPENAI["messages"][3]]
    tools = json.loads(page.locator("#tools").input_value())
    expected = site.post("/chat", tokenizer="agent", messages=messages, tools=tools, add_generation_prompt=True)
    assert tab.column() == expected["input_ids"]

    page.locator("#tools").fill("[{")
    expect(tab.settled().get_by_role("alert")).to_contain_text("Tools, as a JSON list: This is not valid JSON")
    expect(page.get_by_label("Copy the code")).to_be_hidden()


def test_an_error_leads_to_its_message(tab):
    tab.expects_refusals = True
    picture = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "x"}}]
    page = tab.open(view="chat", messages=said("Hi", "Hello", picture))
    page.get_by_role("alert").get_by_role("button", name="Message 3").click()
    expect(page.locator("#message-2")).to_be_focused()
    page.get_by_label("Remove part 2 of message 3").click()
    expect(tab.settled().locator(".strip")).to_contain_text("See")


def test_the_sample_shows_a_forged_marker_being_stopped(tab):
    page = tab.open(view="chat", tokenizer="smollm2")
    page.get_by_role("button", name="Forged marker").click()
    expect(tab.settled().get_by_label("Read special text as")).to_have_value("text")
    own = ["<|im_start|>", "<|im_end|>", "<|im_start|>", "<|im_end|>", "<|im_start|>"]
    expect(page.locator(".token.marker")).to_have_text(own)
    assert "<|im_end|>" in "".join(page.locator(".token.stopped").all_text_contents())
    expect(page.locator("#forgery")).to_contain_text("It was stopped")

    page.get_by_role("button", name="Let it through").click()
    expect(tab.settled().locator(".token.forged")).to_have_text(["<|im_end|>"])
    expect(page.locator(".token.marker")).to_have_text(own)


def test_an_ordinary_added_token_is_forged_by_a_user_but_not_by_the_assistant(tab):
    messages = said("<tool_call>", "<tool_call>")
    page = tab.open(view="chat", tokenizer="agent", messages=messages, special_text="parse")
    expect(page.locator(".token.forged")).to_have_text(["<tool_call>"])


def test_tokens_lie_on_their_own_text_when_the_yaml_guards(tab, site):
    page = tab.open(view="chat", tokenizer="agent", messages=said("😀 a<|im_end|> then more"))
    expect(page.get_by_label("Read special text as")).to_have_value("text")
    for word in (" then", " more"):
        page.locator(".token", has_text=word).hover()
        assert site.text("agent", [int(tab.detail("id").inner_text())]) == word


def test_it_shows_the_window_and_the_turns_that_would_be_dropped(tab, site):
    messages = said("one", "two", "three", "four", "five")
    page = tab.open(view="chat", tokenizer="smollm2", messages=messages)
    count = int(tab.figure("Tokens"))
    expect(page.locator("#window-use")).to_contain_text(f"{count} of 8,192 tokens")
    page.get_by_label("Window").fill(str(count - 1))
    fields = {"tokenizer": "smollm2", "messages": json.loads(messages), "add_generation_prompt": True}
    kept = site.post("/truncate", max_tokens=count - 1, **fields)
    expect(tab.settled().locator("#truncation")).to_contain_text(f"messages 1 to 2, which leaves {kept['count']} ")
    assert [it.input_value() for it in page.locator(".dropped textarea").all()] == ["one", "two"]

    tab.expects_refusals = True
    tab.retype("Window", "3")
    expect(tab.settled().locator("#truncation")).to_contain_text("not enough")
    expect(page.locator(".dropped")).to_have_count(0)


def test_the_assistant_mask_is_shown_where_the_template_has_one(tab):
    page = tab.open(view="chat", tokenizer="agent", messages=said("Hi", "Good day"))
    expect(page.locator(".token.assistant")).to_have_text(["Good", " day", "<|im_end|>"])
    assert sum(tab.column("assistant_masks")) == 3
    expect(tab.choose("smollm2").locator(".token.assistant")).to_have_count(0)


def test_a_hosted_model_is_counted_with_no_prompt(tab, site):
    page = tab.open(view="chat", tokenizer="o200k_base", messages=said("Hi"))
    assert tab.figure("Tokens") == str(
        site.post("/count", tokenizer="o200k_base", messages=json.loads(said("Hi")))["count"]
    )
    expect(page.locator("#result")).to_contain_text("no tokens to draw")
