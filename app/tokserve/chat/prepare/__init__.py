"""Messages are put in the form that a template reads, by tokserve's own rules or by another server's."""

from tokserve.chat.base import Rules
from tokserve.chat.conversation import Conversation
from tokserve.chat.prepare.auto import prepare_auto
from tokserve.chat.prepare.reads import Reads
from tokserve.chat.prepare.servers import prepare_llamacpp, prepare_sglang, prepare_vllm
from tokserve.chat.prepare.variables import with_variables
from tokserve.cost import Budget


def prepare(conversation: Conversation, rules: Rules | None, reads: Reads, budget: Budget) -> Conversation:
    """The result shares with `conversation` whatever needed no change."""
    if conversation.chat_template_kwargs or conversation.reasoning_effort is not None:
        conversation = with_variables(conversation, rules)
    match rules:
        case "auto" | None:
            return prepare_auto(conversation, reads, budget)
        case "vllm" | "vllm_tokenize":
            return prepare_vllm(conversation, reads, budget, chat_route=rules == "vllm")
        case "sglang" | "sglang_tokenize":
            return prepare_sglang(conversation, reads, budget, chat_route=rules == "sglang")
        case "llamacpp":
            return prepare_llamacpp(conversation, reads, budget)
