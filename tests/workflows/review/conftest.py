import pytest

from flawbench.repository.patches import CI_BRANCH_VARIABLES

from support import sample_bench
from support.review_repository import ReviewRepository, review_markers

SETTINGS = "".join(
    f'[models.{name}]\nurl = "URL"\nrequest = {{ model = "{name}", prompt = "{{prompt}}" }}\n'
    'reply_path = "choices.0.message.content"\nversion = "1"\n'
    for name in ("first", "second", "partial", "blind")
)
SOURCE_TEMPLATE = "def total_{index}(prices):\n    return sum(prices[i] for i in range(len(prices)))\n"
ANSWER_KEY_TEMPLATE = """source = "sources/total_{index}.py"
[[flaw]]
id = "last"
class = "off-by-one"
rule = "2b"
find = "len(prices)"
replace = "len(prices) - 1"
expect = "The loop skips the last price."
"""


@pytest.fixture
def repo(root, flawbench, provider, monkeypatch):
    """A repository on the branch `work`, with the model `first` benched.

    Line N of app.py is `step_N = N`, except for an existing leak on line 3.
    """
    for name in CI_BRANCH_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    provider.script = review_markers
    sample_bench.create_bench(root, settings=SETTINGS.replace("URL", provider.url))
    repository = ReviewRepository(root, flawbench, provider)
    for index in range(3):
        repository.write_file(f"sources/total_{index}.py", SOURCE_TEMPLATE.format(index=index))
        repository.write_file(f"answer_keys/total_{index}.toml", ANSWER_KEY_TEMPLATE.format(index=index))
    repository.run_bench("first")
    repository.run_git("init", "-qb", "main")
    text = "".join(f"step_{line} = {line}\n" for line in range(1, 61))
    repository.commit_files({"app.py": text.replace("step_3 = 3", "old = open(a)  # LEAK")})
    repository.run_git("checkout", "-qb", "work")
    return repository
