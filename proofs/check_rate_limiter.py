"""Passes on sources/rate_limiter.py and fails on each of its flaws. Run it from the bench directory."""

import runpy
import unittest
from concurrent.futures import ThreadPoolExecutor, wait

RateLimiter = runpy.run_path("sources/rate_limiter.py")["RateLimiter"]


def allowed(limit, times):
    limiter = RateLimiter(limit, 10, iter(times).__next__)
    return [limiter.acquire("ada").allowed for _ in times]


class Limits(unittest.TestCase):
    def test_the_call_after_the_limit_is_refused(self):
        self.assertEqual(allowed(2, [0, 1, 2]), [True, True, False])

    def test_a_recent_call_still_counts_when_an_older_one_expires(self):
        self.assertEqual(allowed(2, [0, 9, 11, 12]), [True, True, True, False])

    def test_two_threads_cannot_both_take_the_last_call(self):
        pool = self.enterContext(ThreadPoolExecutor(1))
        rivals = []

        class Interrupted(str):
            """A client name that lets a rival thread in between its lookup and its update."""

            lookups = 0

            def __hash__(self):
                self.lookups += 1
                if self.lookups == 2:
                    rivals.append(pool.submit(limiter.acquire, "ada"))
                    wait(rivals, timeout=0.5)  # Under a lock the rival cannot finish, and this times out.
                return super().__hash__()

        limiter = RateLimiter(1, 10, lambda: 0)
        first = limiter.acquire(Interrupted("ada"))
        self.assertEqual([first.allowed, rivals[0].result().allowed], [True, False])


if __name__ == "__main__":
    unittest.main()
