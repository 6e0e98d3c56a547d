"""The only module that imports litellm. The import takes seconds, so it happens on first use."""

import gc
import os
from functools import cache
from typing import Any

from flawbench.core.garbage_collection import disable_gc


@cache
def import_litellm() -> Any:
    # Without these variables, importing litellm downloads files and loads any .env file above site-packages.
    os.environ.update(
        LITELLM_OFFLINE_MODE="true",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        LITELLM_MODE="PRODUCTION",
    )
    os.environ.setdefault("LITELLM_LOG", "CRITICAL")
    # The import allocates a million long-lived objects; garbage collection would take a third of its time.
    with disable_gc():
        import litellm

        gc.freeze()
    litellm.suppress_debug_info = True
    return litellm
