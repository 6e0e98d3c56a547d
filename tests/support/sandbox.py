"""The marker for tests that need a real sandbox."""

import os

import pytest

from flawbench.sandbox.bubblewrap import get_sandbox_problem

# CI sets FLAWBENCH_REQUIRE_SANDBOX, so that a missing sandbox fails these tests instead of skipping them.
requires_sandbox = pytest.mark.skipif(
    not os.environ.get("FLAWBENCH_REQUIRE_SANDBOX") and get_sandbox_problem() is not None,
    reason=f"no sandbox: {get_sandbox_problem()}",
)
