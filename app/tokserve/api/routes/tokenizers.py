"""What the tokenizers are: their list, details, vocabularies and files."""

from typing import Annotated

from fastapi import Query, Response

from tokserve.api.operation import NAME_IN_PATH, OperationContext, costs, operation_router
from tokserve.cost import Cost
from tokserve.schemas.base import TokenizerRequest
from tokserve.schemas.catalog import TokenizerDetails, TokenizerList
from tokserve.schemas.vocab import LookupAnswer, LookupRequest, VocabAnswer, VocabQuery
from tokserve.service import catalog, export, vocab
from tokserve.service.context import Result
from tokserve.service.formats import Document

router = operation_router("Tokenizers")


def _export_cost(query: TokenizerRequest, context: OperationContext) -> Cost:
    cost = Cost(2**23, 0.01).plus(Cost(2000, 5e-6).times(context.tokenizer(query.tokenizer).vocabulary.total_size))
    context.check_memory(cost.bytes)
    return cost


@router.get("/vocab", response_model=VocabAnswer)
@costs(vocab.list_cost)
def list_vocab(query: Annotated[VocabQuery, Query()], context: OperationContext) -> Result:
    """A page of the vocabulary, added tokens included, in order of id."""
    return vocab.list_vocab(query, context)


@router.post("/vocab/lookup", response_model=LookupAnswer)
@costs(vocab.lookup_cost)
def lookup(request: LookupRequest, context: OperationContext) -> Result:
    """The ids of whole `tokens`, or the spellings of `ids`."""
    return vocab.lookup(request, context)


@router.get("/tokenizers", response_model=TokenizerList)
@costs(lambda request, context: Cost())
def list_tokenizers(context: OperationContext) -> Result:
    """Every declared tokenizer and its state. This loads nothing."""
    return catalog.list_tokenizers(context)


@router.get("/tokenizers/{name:path}", response_model=TokenizerDetails, openapi_extra=NAME_IN_PATH)
def get_tokenizer(context: OperationContext) -> Result:
    """One tokenizer's sizes, special tokens, defaults, engine and fingerprint. This loads it."""
    return catalog.describe(None, context)


@router.get(
    "/export",
    response_model=None,
    response_class=Response,
    responses={200: {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}},
)
@costs(_export_cost)
def export_tokenizer(query: Annotated[TokenizerRequest, Query()], context: OperationContext) -> Document:
    """A zip of the tokenizer's files and YAML. Unpacked and given to `--config`, it serves the same ids offline."""
    return export.export(query.tokenizer, context)
