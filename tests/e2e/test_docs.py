"""The docs match the program."""

import os
import re
import shutil
import subprocess
import tomllib

import click
import msgspec
import pytest

from flawbench import cli
from flawbench.dataset.keys import read_keys
from flawbench.dataset.settings import Settings, load_settings
from flawbench.inference.models import BUILT_IN_MODELS, resolve_model

from support.paths import REPOSITORY

README = REPOSITORY / "README.md"
PAGES = sorted([README, *(REPOSITORY / "docs").rglob("*.md")])
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def get_command(name):
    return cli.flawbench.get_command(click.Context(cli.flawbench), name)


def test_the_command_reference_is_the_help_text(flawbench):
    sections = (
        f"## {' '.join(['flawbench', *words])}\n\n```text\n{flawbench(*words, '--help').stdout}```\n"
        for words in [[], *([name] for name in cli.COMMANDS)]
    )
    text, page = "\n".join(["# Commands\n", *sections]), REPOSITORY / "docs" / "commands.md"
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(text, "utf-8")
    assert page.read_text("utf-8") == text, "run this test with UPDATE_DOCS=1"


@for_each_page
def test_commands_and_their_options_exist(page):
    text = page.read_text("utf-8").replace("\\\n", "")
    names = "|".join(cli.COMMANDS)
    invocations = re.findall(rf"(?:`|flawbench |bench\.py )({names})( [^`\n|#>;&]*)", text)
    unknown = [
        (name, option)
        for name, arguments in invocations
        for option in re.findall(r"(?<= )--[a-z][\w-]*", arguments)
        if option not in ["--help", *(flag for parameter in get_command(name).params for flag in parameter.opts)]
    ]
    assert not unknown


@for_each_page
def test_links_resolve(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    readme = README.read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"({page.relative_to(REPOSITORY).as_posix()})" not in readme]


@for_each_page
def test_settings_and_keys_load(page, root):
    (root / "answer_keys").mkdir()
    for text in read_code_blocks(page, "toml"):
        problems = []
        (root / ("answer_keys/a.toml" if "source" in tomllib.loads(text) else "bench.toml")).write_text(text, "utf-8")
        read_keys(root, problems)
        assert not problems
        settings = load_settings(root)
        assert all(resolve_model(root, settings, name) for name, model in settings.models.items() if not model.watch)


def test_documented_defaults_match_the_code():
    assert msgspec.toml.decode(read_code_blocks("docs/settings.md", "toml")[0], type=Settings) == Settings()
    page = (REPOSITORY / "docs" / "reviewers.md").read_text("utf-8")
    assert all(f"| `{name}` | `{model.model}` |" in page for name, model in BUILT_IN_MODELS.items() if model.model)


def test_the_api_example(flawbench):
    flawbench("init")
    example = {}
    exec(read_code_blocks("docs/api.md", "python")[0], example)
    example["test_my_reviewer"]()


def test_the_readme_scorecard_is_the_output_of_make_demo(root, flawbench):
    flawbench("init")
    (recorded_run,) = REPOSITORY.glob("runs/claude-blind--*")
    shutil.copytree(recorded_run, root / "runs" / recorded_run.name)
    recipe = subprocess.check_output(["make", "--dry-run", "demo"], cwd=REPOSITORY, text=True)
    outputs = [flawbench(*arguments.split()).stdout for arguments in re.findall(r"bench\.py ([^>\n]*)", recipe)]
    scorecard = outputs[-1].split("\n\n")[0] + "\n"
    if os.environ.get("UPDATE_DOCS"):
        text = README.read_text("utf-8")
        README.write_text(text.replace(read_code_blocks(README, "text")[0], scorecard), "utf-8")
    assert read_code_blocks(README, "text")[0] == scorecard, "run this test with UPDATE_DOCS=1"


def test_the_architecture_page_lists_every_package_and_only_existing_paths():
    package = REPOSITORY / "src" / "flawbench"
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (REPOSITORY / "docs" / "architecture.md").read_text("utf-8"))
    assert {f"{path.parent.name}/" for path in package.glob("*/__init__.py")} <= set(paths)
    assert not [path for path in paths if not (REPOSITORY / path).exists() and not any(package.rglob(path))]
