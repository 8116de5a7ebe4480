"""What special-token text in the input becomes."""

import pytest

BERT = "bert-base-cased"


def test_special_text_has_one_default_on_every_engine(server):
    text = "hi<|endoftext|>"
    assert server.ids("gpt2", text, add_special_tokens=False) == [5303, 50256]
    assert server.ids("cl100k_base", text) == [6151, 100257]
    assert server.ids("gpt2", text, special_text="text") == [5303, 27, 91, 437, 1659, 5239, 91, 29]
    assert server.ids("cl100k_base", text, special_text="text") == [6151, 27, 91, 8862, 728, 428, 91, 29]
    answer = server.post("/encode", tokenizer=BERT, text="a [SEP] b", return_special_tokens_mask=True)
    assert (answer["input_ids"], answer["special_tokens_mask"]) == ([101, 170, 102, 171, 102], [1, 0, 0, 0, 1])


def test_special_text_can_be_refused(server):
    for name, token in [("gpt2", "<|endoftext|>"), ("cl100k_base", "<|fim_prefix|>"), (BERT, "[SEP]"), (BERT, "[UNK]")]:
        error = server.refusal(
            "/batch", 422, "special_text", tokenizer=name, texts=["", f"a{token}"], special_text="error"
        )
        assert error["param"] == "texts[1]"
        assert token in error["message"]
    assert server.ids(BERT, "😀", special_text="error") == [101, 100, 102]


@pytest.mark.parametrize(
    ("name", "text"), [("xlm-roberta", "a </s> b"), ("xlm-roberta", "a ＜/s＞ b"), ("t5", "a </s> b")]
)
@pytest.mark.parametrize("mode", ["text", "error"])
def test_a_control_id_never_comes_from_ordinary_text(server, name, text, mode):
    server.refusal("/encode", 422, "special_text", tokenizer=name, text=text, special_text=mode)
