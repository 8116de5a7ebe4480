"""Cutting text to fit a number of tokens."""

from tokserve.api.operation import OperationContext, costs, operation_router
from tokserve.schemas.chat import ChatTruncateAnswer
from tokserve.schemas.splitting import BatchChunkAnswer, ChunkAnswer, ChunkRequest, TruncateAnswer, TruncateRequest
from tokserve.service import splitting
from tokserve.service.context import Result

router = operation_router("Split")


@router.post("/truncate", response_model=TruncateAnswer | ChatTruncateAnswer)
@costs(splitting.truncate_cost)
def truncate(request: TruncateRequest, context: OperationContext) -> Result:
    """Keep as much of the start or the end of a `text`, or of the last turns of `messages`, as fits `max_tokens`."""
    return splitting.truncate(request, context)


@router.post("/chunk", response_model=ChunkAnswer | BatchChunkAnswer)
@costs(splitting.chunk_cost)
def chunk(request: ChunkRequest, context: OperationContext) -> Result:
    """Cut a `text`, or each of `texts`, into slices that fit in `max_tokens`, at the best boundaries of its format."""
    return splitting.chunk(request, context)
