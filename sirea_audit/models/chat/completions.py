"""Reading a chat completion: the answer apart from the reasoning, and why the model stopped."""

import re
from dataclasses import dataclass, field

from sirea_audit.errors import InputError
from sirea_audit.models.http.replies import Reply, TransientFault

_TAG = "(?:seed:)?think|thinking|thought|reasoning"
_REASONING_START = re.compile(rf"<(?:{_TAG})>|\[THINK\]|◁think▷|<\|channel\|>analysis")
_REASONING_END = re.compile(
    rf"</(?:{_TAG})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|assistantfinal"
)
_DELIBERATION = re.compile(
    r"\b(the user|let(?: me|'s) (?:think|see|start)|(?:I|we) need to|hmm)\b", re.IGNORECASE
)
#: The values of `finish_reason` that OpenAI, OpenRouter, vLLM, Mistral and DeepSeek document.
_FAILED = ("error", "abort", "aborted", "insufficient_system_resource")
_CUT_SHORT = ("length", "model_length")
_CALLED_A_TOOL = ("tool_calls", "function_call")


@dataclass(frozen=True)
class Completion:
    """A refusal has no text."""

    text: str = field(default="", repr=False)
    cut_short: bool = False

    @property
    def answer(self) -> str:
        """What follows the reasoning. Reasoning that never ends leaves nothing."""
        return _REASONING_START.split(_REASONING_END.split(self.text)[-1])[0].strip()

    @property
    def reasons_unannounced(self) -> bool:
        """DeepSeek-R1 and Qwen3-Thinking have the opening tag in their prompt, and write only the closing."""
        return bool(_REASONING_END.search(self.text)) and not _REASONING_START.search(self.text)

    def has_no_room(self, *, model_reasons_unannounced: bool) -> bool:
        """Whether it was cut short before its answer began.

        Unannounced reasoning that is cut short has no tag at all, and a list in it would pass for the answer.
        It is known by the model's other completions, or else by its talking to itself.
        """
        if not self.cut_short:
            return False
        if _REASONING_END.search(self.text) or not self.answer:
            return not self.answer
        return model_reasons_unannounced or bool(_DELIBERATION.search(self.answer))


def read_completion(reply: Reply) -> Completion:
    """Only the model's or a filter's own "no" is a refusal. The server's failure is a fault."""
    __tracebackhide__ = True
    answer = reply.answer()
    try:
        choice = answer["choices"][0]
        finish_reason = choice.get("finish_reason")
        if finish_reason in _FAILED or choice.get("error"):
            raise TransientFault("failed in the middle of an answer", "Check the server's log.")
        if finish_reason == "content_filter" or choice["message"].get("refusal"):
            return Completion()
        text = choice["message"].get("content") or ""
        if not isinstance(text, str):
            text = "".join(part["text"] for part in text if part.get("type", "text") == "text")
    except (LookupError, TypeError, AttributeError):
        raise InputError(
            f"{reply.address} did not answer with a chat completion. Give the base address of an "
            "OpenAI-compatible server, which usually ends in /v1."
        ) from None
    if finish_reason in _CALLED_A_TOOL:
        raise InputError(f"{reply.address} called a tool instead of answering. Leave tools out of options=.")
    return Completion(text, cut_short=finish_reason in _CUT_SHORT)


def is_filtered(reply: Reply) -> bool:
    """Azure's filter stops a prompt with a 400, which LiteLLM passes on, and OpenRouter's with a 403."""
    match reply.error:
        case {"metadata": {"flagged_input": _}} | {
            "provider_specific_fields": {"innererror": {"code": "ResponsibleAIPolicyViolation"}}
        }:
            return True
    return reply.has_code("content_filter", "content_policy_violation")
