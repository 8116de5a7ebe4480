"""Text to ids, and back."""

from tokserve.api.operation import BINARY_ANSWERS, OperationContext, costs, operation_router
from tokserve.schemas.chat import BatchChatAnswer
from tokserve.schemas.encoding import (
    BatchDecodeAnswer,
    BatchEncodeAnswer,
    BatchRequest,
    DecodeAnswer,
    DecodeRequest,
    EncodeAnswer,
    EncodeRequest,
)
from tokserve.service import encoding, encoding_costs
from tokserve.service.context import Result

router = operation_router("Encode and decode")


@router.post("/encode", response_model=EncodeAnswer, responses=BINARY_ANSWERS)
@costs(encoding_costs.encode_cost)
def encode(request: EncodeRequest, context: OperationContext) -> Result:
    """Turn a text, or a pair of texts, into model input. Options have the names and results of `transformers`."""
    return encoding.encode(request, context)


@router.post("/decode", response_model=DecodeAnswer)
@costs(encoding_costs.decode_cost)
def decode(request: DecodeRequest, context: OperationContext) -> Result:
    """Turn ids into text. Bytes that form no whole character become U+FFFD."""
    return encoding.decode(request, context)


@router.post("/batch", response_model=BatchEncodeAnswer | BatchDecodeAnswer | BatchChatAnswer, responses=BINARY_ANSWERS)
@costs(encoding_costs.batch_cost)
def batch(request: BatchRequest, context: OperationContext) -> Result:
    """Encode many `texts` or `conversations`, or decode many lists of `ids`. Each row equals the single call."""
    return encoding.batch(request, context)
