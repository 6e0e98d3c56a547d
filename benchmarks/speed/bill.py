"""The bill for the job with and without `--batch`, as a mock provider computes it from litellm's price map."""

import json
import sys
from pathlib import Path
from random import Random

import job

from flawbench.core.tokens import find_litellm_directory
from flawbench.inference.models import BUILT_IN_MODELS

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from support.fake_batches import FakeBatchApi
from support.fake_provider import FakeProviderServer, FakeReply, Request

MODEL = "gpt"
_OUTPUT_TOKENS = 1_000


class BillingServer(FakeProviderServer):
    """Caches each marked prompt prefix. Within a batch, a cached prefix is found with probability `batch_hit_rate`."""

    def __init__(self, batch_hit_rate: float) -> None:
        super().__init__()
        price_map = json.loads((find_litellm_directory() / "model_prices_and_context_window_backup.json").read_bytes())
        self._prices, self._batch_hit_rate = price_map[BUILT_IN_MODELS[MODEL].model], batch_hit_rate
        self._random, self._cached_prefixes = Random(1), set()
        self.bill, self.review_count = 0.0, 0
        self.script = self._bill_request
        FakeBatchApi(self)

    def _bill_request(self, request: Request) -> FakeReply:
        is_batch, content = not request.headers, request.body["messages"][0]["content"]
        prefix = content[0]["text"] if isinstance(content, list) else ""
        input_tokens, prefix_tokens = len(request.prompt) // 4, len(prefix) // 4
        with self.lock:
            is_hit = prefix in self._cached_prefixes and (not is_batch or self._random.random() < self._batch_hit_rate)
            self._cached_prefixes.add(prefix)
            token_counts = {
                "cache_read_input_token_cost" if is_hit else "cache_creation_input_token_cost": prefix_tokens,
                "input_cost_per_token": input_tokens - prefix_tokens,
                "output_cost_per_token": _OUTPUT_TOKENS,
            }
            self.bill += sum(self._prices[name + "_batches" * is_batch] * count for name, count in token_counts.items())
            self.review_count += 1
            text = job.generate_reply(request.prompt, self._random)
        return FakeReply(text, cached_tokens=is_hit * prefix_tokens, output_tokens=_OUTPUT_TOKENS)
