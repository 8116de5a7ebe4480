"""Count, chat, stream and compare."""

from tokserve.api.operation import OperationContext, costs, operation_router
from tokserve.schemas.chat import ChatAnswer, ChatRequest
from tokserve.schemas.counting import BatchCountAnswer, CompareAnswer, CompareRequest, CountAnswer, CountRequest
from tokserve.schemas.streaming import StreamAnswer, StreamRequest
from tokserve.service import chat as chats
from tokserve.service import counting, streaming
from tokserve.service.context import Result

router = operation_router("Jobs")


@router.post("/count", response_model=CountAnswer | BatchCountAnswer)
@costs(counting.count_cost)
def count(request: CountRequest, context: OperationContext) -> Result:
    """Count the tokens of a `text`, of many `texts` or of chat `messages`. Nothing is padded or truncated."""
    return counting.count(request, context)


@router.post("/chat", response_model=ChatAnswer)
@costs(chats.chat_cost)
def chat(request: ChatRequest, context: OperationContext) -> Result:
    """Render a conversation with the tokenizer's chat template, as `transformers` does, and encode it.

    With `special_text: text`, only the template's own markers become control ids.
    """
    return chats.chat(request, context)


@router.post("/decode/stream", response_model=StreamAnswer)
@costs(streaming.stream_cost)
def decode_stream(request: StreamRequest, context: OperationContext) -> Result:
    """Decode ids as they are generated. Send each answer's `state` with the next ids, and `final` with the last."""
    return streaming.decode_stream(request, context)


@router.post("/compare", response_model=CompareAnswer)
@costs(counting.compare_cost)
def compare(request: CompareRequest, context: OperationContext) -> Result:
    """Measure one text with several tokenizers. One that is unavailable has the error in its own row."""
    return counting.compare(request, context)
