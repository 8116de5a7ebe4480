"""Reading YAML: what is accepted, and what a mistake says."""

import subprocess

import pytest

from tests.support.library import Library, write_config
from tests.support.server import ROOT, TOKSERVE
from tokserve import machine
from tokserve.config import load_catalog
from tokserve.errors import ConfigError
from tokserve.settings import Settings

SOURCE = f"source: {{type: word_level, vocab: {ROOT}/configs/samples/obi/vocab.json}}"


def catalog(*paths, **settings):
    return load_catalog(Settings(config=tuple(map(str, paths)), **settings))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("preloud: true", ":3: a.preloud: Unknown key 'preloud'. Did you mean 'preload'?"),
        ("defaults: {max_len: 3}", "a.defaults.max_len: Unknown key 'max_len'. Did you mean 'max_length'?"),
        ("defaults: {padding: lots}", "a.defaults.padding: It should be a valid boolean, or 'longest'"),
        ("defaults: {max_length: 0}", "a.defaults.max_length: It should be greater than or equal to 1"),
        ("special_tokens: {unk: no}", 'unk: YAML reads no as true or false, but this must be text. Quote it: "no"'),
        ("special_tokens: {unk: [UNK]}", 'YAML reads [UNK] as a list, but this must be text. Quote it: "[UNK]"'),
        (
            "match_special: [a, 010]",
            'a.match_special[1]: YAML reads 010 as a number, but this must be text. Quote it: "010"',
        ),
        ("added_tokens: [{text: 1}]", "a.added_tokens[0].text: YAML reads 1 as a number"),
        ("added_tokens: [{text: null}]", 'Quote it: "null"'),
        ("added_tokens: [{txt: a}]", "a.added_tokens[0].txt: Unknown key 'txt'. Did you mean 'text'?"),
        ("added_tokens: [{text: a}, {text: a}]", "Entries 0 and 1 both have 'a'"),
        ("decoder: {replace: {on: x}}", 'Quote it: "on"'),
        ("normalizer: [nfck]", "a.normalizer[0]: Unknown step 'nfck'. Did you mean 'nfc'?"),
        ("normalizer: [{replace: '(', with: x}]", "a.normalizer[0].replace: This is no regular expression"),
        ("normalizer: [{replace: x, with: 1}]", "a.normalizer[0].with: YAML reads 1 as a number"),
        ("normalizer: [{replace: x}]", "a.normalizer[0].with: This key is required"),
        ("aliases: [two words]", "a.aliases[0]: A name begins with"),
        ("preload: true\n  preload: false", "'preload' is defined twice, at"),
        ("description: a: b", ":3: This is not valid YAML"),
        ("description: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(tmp_path, line, expected):
    path = write_config(tmp_path, f"a:\n  {SOURCE}\n  {line}\n")
    with pytest.raises(ConfigError) as caught:
        catalog(path)
    assert str(path) in str(caught.value)
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: {}", "a.source: This key is required"),
        ("a:", "a: It should be an object"),
        ("a: {source: gpt2}", "a.source: It should be an object"),
        ("a: {source: {type: bpee}}", "a.source: Unknown type. Choose from 'pretrained', 'bpe'"),
        ("a: {source: {name: gpt2}}", "The key `type` is required"),
        ("a: {source: {type: bpe, vocab: v}}", "a.source.merges: This key is required"),
        ("a: {source: {type: bpe, vocab: v, merge: m}}", "a.source.merge: Unknown key 'merge'. Did you mean 'merges'?"),
        ("a: {source: {type: pretrained, name: x, revision: 1234567}}", 'Quote it: "1234567"'),
        ("a: {source: {type: wordpiece, vocab: 'hf://vocab.txt'}}", "hf://owner/repo/file"),
        ("a: {source: {type: tiktoken, name: cl100k}}", "Did you mean 'cl100k_base'?"),
        ("a: {source: {type: tiktoken, name: gpt2}, pre_tokenizer: bert}", "a.pre_tokenizer: A tiktoken source"),
        ("1.5: {}", 'Quote it: "1.5"'),
        ("- a", "A file maps names to tokenizers"),
        ("# nothing", "No tokenizer is declared"),
    ],
)
def test_a_mistake_in_the_source_or_the_outline(tmp_path, text, expected):
    with pytest.raises(ConfigError) as caught:
        catalog(write_config(tmp_path, text))
    assert expected in str(caught.value)


def test_a_name_defined_twice_names_both_places(tmp_path):
    first = write_config(tmp_path, f"a:\n  {SOURCE}\n", "first.yaml")
    second = write_config(tmp_path, f"\n\nb:\n  {SOURCE}\n  aliases: [a]\n", "second.yml")
    with pytest.raises(ConfigError, match=f"{first}:1 and {second}:3"):
        catalog(tmp_path)
    assert list(catalog(first, first).declarations) == ["a"]
    first.write_text(f"a:\n  {SOURCE}\na:\n  {SOURCE}\n")
    with pytest.raises(ConfigError, match=f"{first}:1 and {first}:3"):
        catalog(first)


def test_the_default_tokenizer(tmp_path):
    path = write_config(tmp_path, f"a: &a\n  {SOURCE}\nb: {{<<: *a, aliases: [c]}}")
    assert (catalog(path).default, catalog(path, default_tokenizer="c").default) == (None, "b")
    with pytest.raises(Exception, match="no default tokenizer"):
        Library(path).ids("a")
    with pytest.raises(ConfigError, match="'d' is not declared"):
        catalog(path, default_tokenizer="d")
    write_config(tmp_path, f"a: &a\n  {SOURCE}\n  default: true\nb: {{<<: *a}}")
    with pytest.raises(ConfigError, match="both have `default: true`"):
        catalog(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_yaml_as_people_save_it(tmp_path, encoding):
    text = f"---\n\n.base: &base\n  {SOURCE}\n\na:\n  <<: *base\n  description: 안녕\n  template:\n  aliases: null\n"
    text += "  defaults: {padding: null}\n---\n"
    (tmp_path / "a.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    library = Library(tmp_path)
    assert (library.ids("the cat"), library.describe()["description"]) == ([5, 7], "안녕")


def test_a_mistake_stops_the_start(tmp_path):
    path = write_config(tmp_path, f"a:\n  {SOURCE}\n  preloud: true\n")
    result = subprocess.run([*TOKSERVE, "serve", "--config", path], capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert f"{path}:3: a.preloud" in result.stderr
    assert "Traceback" not in result.stderr


def test_flags_win_over_variables():
    environ = {"PORT": "1", "TOKSERVE_API_KEY": "a, b", "TOKSERVE_WATCH": "yes", "TOKSERVE_MAX_BATCH_SIZE": "7"}
    settings = Settings.load(environ, watch=False)
    assert (settings.port, settings.api_key, settings.watch, settings.limits.max_batch_size) == (
        1,
        ("a", "b"),
        False,
        7,
    )
    assert Settings.load({"PORT": "1", "TOKSERVE_PORT": "2"}).port == 2
    assert Settings.load({"TOKSERVE_PORT": "tcp://10.0.0.1:80"}).port == 8000


@pytest.mark.parametrize(
    ("name", "value"), [("PORT", "x"), ("WORKERS", "-1"), ("MAX_BODY_BYTES", "0"), ("WATCH", "2"), ("API_KEY", ",")]
)
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(ConfigError, match=f"TOKSERVE_{name}"):
        Settings.load({f"TOKSERVE_{name}": value})


def test_the_containers_limits_are_read(tmp_path):
    assert machine.cpu_quota(tmp_path) is None
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert machine.cpu_quota(tmp_path) is None
    (tmp_path / "cpu.max").write_text("150000 100000\n")
    (tmp_path / "memory.max").write_text(f"{2**30}\n")
    assert (machine.cpu_quota(tmp_path), machine.usable_cores(tmp_path)) == (1.5, 1)
    assert machine.memory_per_worker(2, tmp_path) == 2**29
