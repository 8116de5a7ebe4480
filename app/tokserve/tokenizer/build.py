"""Builds a tokenizer from its declaration. This may download, and takes seconds."""

import hashlib
import logging
from collections.abc import Mapping

from tokserve.config import Declaration
from tokserve.config.model import TokenizerConfig
from tokserve.core.decoding import DecodeRules
from tokserve.core.options import DecodeOptions, EncodeOptions
from tokserve.core.shaping.shaper import Shaper
from tokserve.core.shaping.template import Template
from tokserve.core.vocabulary import Vocabulary
from tokserve.errors import RequestError
from tokserve.logs import log
from tokserve.schemas.options import resolve
from tokserve.sources.fetcher import Fetcher
from tokserve.tokenizer.chats import Chats, build_chats
from tokserve.tokenizer.loaded import Tokenizer
from tokserve.tokenizer.parts import Loading, Parts, build_parts
from tokserve.tokenizer.tokens import id_of, ids_of

_OPTIONS_THAT_LEAVE_IDS = {
    "return_attention_mask",
    "return_tokens",
    "return_token_type_ids",
    "return_special_tokens_mask",
    "return_offsets_mapping",
    "return_word_ids",
    "return_sequence_ids",
    "offset_unit",
}


def build_tokenizer(declaration: Declaration, fetcher: Fetcher, parts: Parts | None = None) -> Tokenizer:
    """`parts` are given by a caller that shares them between tokenizers, or has settings for them."""
    config = declaration.config
    parts = parts or build_parts(config, fetcher, Loading())
    source, vocabulary = parts.source, parts.vocabulary
    ids = vocabulary.ids
    shaper = Shaper(
        vocabulary,
        _template(config, vocabulary) or source.model.template,
        config.model_max_length or source.model_max_length,
        id_of(config.force_last_token, ids, "force_last_token") if config.force_last_token else None,
    )
    sides = EncodeOptions(padding_side=source.padding_side, truncation_side=source.truncation_side)
    defaults = resolve(config.defaults, resolve(source.defaults, sides))
    whole_input = {token: id_of(token, ids, "whole_input_tokens") for token in config.whole_input_tokens}
    decode_rules = _decode_rules(config, vocabulary)
    chats = build_chats(declaration.name, config, source, vocabulary, fetcher)
    control = vocabulary.special.copy()
    if source.model.unknown_id is not None:
        control[source.model.unknown_id] = False

    if warning := defaults_problem(shaper, defaults):
        log(logging.WARNING, f"Requests that rely on its defaults will fail: {warning}", tokenizer=declaration.name)
    return Tokenizer(
        name=declaration.name,
        config=config,
        vocabulary=vocabulary,
        engine=parts.engine,
        parts=parts,
        shaper=shaper,
        decode_rules=decode_rules,
        whole_input=whole_input,
        unknown_id=source.model.unknown_id,
        control=control,
        encode_defaults=defaults,
        decode_defaults=resolve(config.defaults, resolve(source.defaults, DecodeOptions())),
        chat_templates=chats.templates,
        chats=chats,
        source_files=source.files,
        warnings=source.warnings,
        fingerprint=_fingerprint(parts.identity, shaper, defaults, whole_input, chats),
    )


def defaults_problem(shaper: Shaper, defaults: EncodeOptions) -> str | None:
    """Why a request with no options would be refused, if it would."""
    try:
        shaper.plan(defaults)
    except RequestError as error:
        return error.message
    return None


def _template(config: TokenizerConfig, vocabulary: Vocabulary) -> Template | None:
    if (template := config.template) is None:
        return None
    separator = template.suffix if template.separator is None else template.separator
    parts = (template.prefix, separator, template.suffix)
    return Template.around(*(ids_of(tokens, vocabulary.ids, "template") for tokens in parts))


def _decode_rules(config: TokenizerConfig, vocabulary: Vocabulary) -> DecodeRules:
    decoder = config.decoder
    skipped = vocabulary.special
    if decoder.skip_tokens is not None:
        skipped = vocabulary.mask(ids_of(decoder.skip_tokens, vocabulary.ids, "decoder.skip_tokens"))
    return DecodeRules(vocabulary, skipped, decoder.join, decoder.replace, decoder.strip)


def _fingerprint(
    identity: bytes,
    shaper: Shaper,
    defaults: EncodeOptions,
    whole_input: Mapping[str, int],
    chats: Chats,
) -> str:
    """A digest of what decides ids, and of nothing else: not names, paths, the decoder or the choice of engine."""
    roles = shaper.vocabulary.roles
    facts = (
        shaper.template,
        shaper.model_max_length,
        shaper.last_id,
        [(name, value) for name, value in defaults._asdict().items() if name not in _OPTIONS_THAT_LEAVE_IDS],
        sorted(whole_input.items()),
        sorted(chats.templates.items()),
        # Other roles reach the ids only through a chat template that prints them.
        sorted(item for item in roles.items() if item[0] == "pad" or f"{item[0]}_token" in str(chats.templates)),
        *chats.facts,
    )
    return hashlib.sha256(identity + repr(facts).encode()).hexdigest()[:32]
