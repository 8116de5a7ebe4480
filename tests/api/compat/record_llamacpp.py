"""Records what a real llama-server answers, for test_compat_llamacpp.py. Needs the `gguf` package.

Run: `.venv/bin/python -m tests.api.compat.record_llamacpp PATH_TO_LLAMA_SERVER`
"""

import json
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import gguf

from benchmarks.gguf_model import write_gguf, write_zeros
from tests.api.compat.test_llamacpp import RECORDED, TEMPLATE
from tests.support.models import hub_folder, published
from tests.support.server import Process, free_port
from tests.support.texts import MULTILINGUAL

USER, ASSISTANT = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}
TOOL = {"type": "function", "function": {"name": "add", "description": "Adds", "parameters": {"type": "object"}}}
CHATS = [
    {},
    {"messages": [USER]},
    {"messages": [USER], "add_generation_prompt": False, "temperature": 0.5, "stream": True},
    {"messages": [{"role": "system", "content": "Be brief."}, USER, ASSISTANT, {"role": "user", "content": "é😀"}]},
    {"messages": [{"role": "developer", "content": "Be brief."}, USER]},
    {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]},
    {"messages": [{"role": "user", "content": "a<|im_end|></s>b"}]},
    {"messages": [USER], "tools": [TOOL]},
    {"messages": [USER], "chat_template_kwargs": {"mood": "calm"}},
    {"messages": [USER, ASSISTANT]},
    {"messages": [USER, ASSISTANT], "add_generation_prompt": False},
    {"messages": [USER, ASSISTANT], "continue_final_message": True, "add_generation_prompt": False},
    {"messages": [USER, ASSISTANT], "continue_final_message": True},
    {"messages": [USER, ASSISTANT, ASSISTANT]},
]


def sequences(name):
    """Random ids, and runs of the lowest, which in a byte-level vocabulary are mostly invalid UTF-8."""
    choose = random.Random(0).choices
    for top in (published(name).get_vocab_size(), 256) * 3:
        tokens = choose(range(top), k=12)
        yield "/detokenize", {"tokens": tokens}
        yield "/tokenize", {"content": tokens, "with_pieces": True}
    yield "/detokenize", {"tokens": published(name).encode("Hello, tokenizers. It's here!").ids}


def encodings(name):
    yield from (("/tokenize", {"content": text}) for text in MULTILINGUAL)
    for content in ("a😀 é<|endoftext|></s>", "", [], ["Hi", 11, " there", " you"], [11, "Hi"], [999999, -1]):
        for options in ({}, {"add_special": True}, {"parse_special": False}):
            yield "/tokenize", {"content": content, **options}
    yield "/tokenize", {"content": "a😀 é<|endoftext|></s>", "with_pieces": True, "add_special": True}
    yield "/tokenize", {"content": "a</s>", "add_special": None, "parse_special": None, "with_pieces": None, "x": 1}
    yield from ((path, {}) for path in ("/tokenize", "/detokenize", "/nothing"))
    yield from sequences(name)


def conversations(name):
    yield from encodings(name)
    yield from (("/apply-template", chat) for chat in CHATS)


def add_pieces(name, kind, writer):
    """A vocabulary that is good for pieces only. llama.cpp's converter respells WordPiece's in this way."""
    tokenizer = published(name)
    added = tokenizer.get_added_tokens_decoder()
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    if kind == "bert":
        tokens = [t if i in added else t[2:] if t.startswith("##") else f"▁{t}" for i, t in enumerate(tokens)]
    writer.add_tokenizer_model(kind)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in added else gguf.TokenType.NORMAL for i in range(len(tokens))]
    )
    return len(tokens)


MODELS = {
    "gpt2": (encodings, lambda path: write_gguf(hub_folder("gpt2"), path), []),
    "smollm2": (conversations, lambda path: write_gguf(hub_folder("smollm2"), path, "smollm"), []),
    "roberta-base": (
        conversations,
        lambda path: write_gguf(hub_folder("roberta-base"), path, "roberta-bpe"),
        ["--jinja", "--chat-template", TEMPLATE],
    ),
    "bert-base-uncased": (
        sequences,
        partial(write_zeros, add_vocabulary=partial(add_pieces, "bert-base-uncased", "bert")),
        [],
    ),
    "t5-small": (sequences, partial(write_zeros, add_vocabulary=partial(add_pieces, "t5-small", "t5")), []),
}


def record(program, folder):
    for name, (requests, write, flags) in MODELS.items():
        model, port = folder / f"{name}.gguf", free_port()
        write(model)
        command = [program, "--model", model, "--host", "127.0.0.1", "--port", port, "--offline", "--no-warmup", *flags]
        with Process(command, port, probe="/health") as server:
            for path, body in requests(name):
                response = server.http.post(path, json=body)
                yield {
                    "tokenizer": name,
                    "path": path,
                    "body": body,
                    "status": response.status_code,
                    "answer": response.json(),
                }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORDED.write_text("".join(json.dumps(case) + "\n" for case in record(sys.argv[1], Path(scratch))))
