"""The lower bound for any tool built on litellm: the same requests, without storage or grading."""

import asyncio
import json
import sys
from pathlib import Path

import litellm


async def main(repeats: int) -> None:
    job = json.loads(Path("items.json").read_text("utf-8"))
    prompts = iter([f"{item['text']}\n{lens}" for item in job["items"] for lens in job["lenses"].values()] * repeats)

    async def run_worker() -> None:
        for prompt in prompts:
            await litellm.acompletion(model="openai/mock", messages=[{"role": "user", "content": prompt}])

    await asyncio.gather(*(run_worker() for _ in range(32)))


asyncio.run(main(int(sys.argv[1])))
