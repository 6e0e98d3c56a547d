"""The checks that precede every call, and those that precede the storage of its response."""

from msgspec.structs import replace

from flawbench.core.tokens import count_tokens, estimate_tokens
from flawbench.inference.backends import MAX_REPLY_BYTES, BackendCall
from flawbench.inference.models import Model
from flawbench.inference.pricing import get_pricing
from flawbench.inference.secrets import collect_secrets, redact_text
from flawbench.inference.servers import get_server_id
from flawbench.storage.run_log import BackendResponse

RESERVED_OUTPUT_TOKENS = 1_000


class CallChecker:
    """Create it after the bench's `.env` is loaded, because it reads secrets and base URLs from the environment."""

    def __init__(self, model: Model) -> None:
        self._model, self._context_window = model, get_pricing(model).max_input_tokens
        self._secrets = collect_secrets(model.inline_secrets, model.settings.api_key_env)
        self._server_id = get_server_id(model)

    def check_context_window(self, call: BackendCall) -> BackendResponse | None:
        """Return a `too_long` response if `call.prompt` does not fit in the model's context window, or else None."""
        if not (context_window := self._context_window):
            return None
        limit = context_window - min(context_window / 4, self._model.settings.max_tokens or RESERVED_OUTPUT_TOKENS)
        # A token is at least one byte, so most prompts are known to fit without being tokenized.
        if 4 * estimate_tokens(call.prompt) <= limit or (token_count := count_tokens(call.prompt)) <= limit:
            return None
        detail = f"about {token_count:,} tokens, and the model has room for {limit:,.0f}. Split {call.item.source}."
        return BackendResponse(cause="too_long", detail=detail)

    def sanitize_response(self, call: BackendCall, response: BackendResponse) -> BackendResponse:
        """Return `response` as it may be stored: within the size limit, and without secrets."""
        if (
            self._model.backend == "provider"
            and (size := len(response.text.encode(errors="replace"))) > MAX_REPLY_BYTES
        ):
            detail = f"the reply has {size:,} bytes, over the limit of {MAX_REPLY_BYTES:,}"
            response = replace(response, text="", cause="unreadable", detail=detail)
        return replace(
            response,
            text=redact_text(response.text, self._secrets, call.documents_text),
            detail=self.sanitize_message(response.detail),
            answered_by=response.answered_by and self.sanitize_message(response.answered_by),
            server=self._server_id if response.answered_by else None,
        )

    def sanitize_message(self, message: str) -> str:
        """Return `message` with secrets redacted, truncated to about 300 characters."""
        message = redact_text(message, self._secrets, "")
        return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"
