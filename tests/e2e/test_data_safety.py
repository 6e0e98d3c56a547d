"""No command loses, overwrites or silently omits the user's data, or replays a failure as a clean review."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from flawbench.api import Bench

from support import sample_bench
from support.fake_provider import HttpResponse
from support.paths import REPOSITORY
from support.scripted_reviewers import run_model


def read_tree(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def new_bench(root, flawbench):
    """An initialized bench without keys."""
    shutil.copy(REPOSITORY / "tests/planting/operators/prose/samples/lease.txt", root)
    (root / "bench.toml").write_text('[[sources]]\npath = "lease.txt"', "utf-8")
    return root


def configure_endpoint(root, provider, settings=""):
    (root / "bench.toml").write_text(f'[models.bot]\nurl = "{provider.url}"\nversion = "1"\n{settings}', "utf-8")


def test_failure_next_to_empty_list_is_requested_again(bench, provider, flawbench):
    provider.script = lambda request: {"findings": [], "message": "Rate limit exceeded"}
    assert "`message`" in run_model(flawbench, "gpt", code=3).stderr
    provider.script = sample_bench.review_correctly
    assert run_model(flawbench, "gpt").metrics["catch"]["k"] == 6


def test_harmless_fields_regrade_stored_replies_without_requests(bench, provider, flawbench):
    provider.script = lambda request: {"findings": [], "elapsed": 3}
    run_model(flawbench, "gpt", code=3)
    (bench / "bench.toml").write_text('[models.gpt]\nharmless_fields = ["elapsed"]', "utf-8")
    assert run_model(flawbench, "gpt").metrics["false_flag"]["n"] == 3
    assert len(provider.requests) == 9


def test_dry_run_on_a_new_bench_writes_nothing_and_counts_the_real_calls(new_bench, flawbench):
    files = read_tree(new_bench)
    estimate = flawbench("run", "-m", "silent", "--dry-run").stdout
    assert read_tree(new_bench) == files
    assert f" {len({item.id for item in Bench(new_bench).build().items})} calls" in estimate


def test_concurrent_first_builds_plant_once(new_bench):
    barrier = Barrier(2)

    def build_bench(bench):
        barrier.wait()
        return bench.build().items

    with ThreadPoolExecutor(2) as executor:
        first_items, second_items = executor.map(build_bench, [Bench(new_bench), Bench(new_bench)])
    assert first_items == second_items == Bench(new_bench).build().items
    assert len(list(new_bench.glob("answer_keys/**/*.toml"))) == 1


def test_crlf_clone_builds_the_same_items(new_bench, flawbench):
    flawbench("build")
    files = read_tree(new_bench)
    for path, content in files.items():
        (new_bench / path).write_bytes(content.replace(b"\n", b"\r\n"))
    flawbench("build")
    assert read_tree(new_bench).keys() == files.keys()


@pytest.mark.parametrize("name", [".env", ".env.local", ".gitignore"])
def test_output_does_not_overwrite_credentials_or_git_settings(bench, flawbench, name):
    (bench / name).write_text("A=b", "utf-8")
    flawbench("run", "-m", "silent")
    flawbench("report", "-o", name, code=2)
    assert (bench / name).read_text("utf-8") == "A=b"


def test_export_separates_two_versions_of_one_file(root):
    for version in ("a", "b"):
        (root / "sources" / version).mkdir(parents=True)
        (root / "answer_keys").mkdir(exist_ok=True)
        (root / f"sources/{version}/mara.md").write_text(sample_bench.make_chapter("Mara") + version, "utf-8")
        key = sample_bench.make_answer_key("Mara").replace("sources/", f"sources/{version}/")
        (root / f"answer_keys/{version}.toml").write_text(key, "utf-8")
    assert list(map(len, Bench(root).export_prompts(root / "prompts"))) == [1] * 6


def test_plant_names_the_prose_that_it_leaves_out(root, flawbench):
    chapters = (f"Chapter {number}\n\n{sample_bench.make_chapter('Mara') * 3}" for number in range(1, 4))
    opening = "The Notice\n\nShe turned the page and read that it was all rights reserved, which it was not."
    (root / "book.txt").write_text("\n\n".join([opening, *chapters]), "utf-8")
    (root / "bench.toml").write_text('[[sources]]\npath = "book.txt"', "utf-8")
    assert '"The Notice" in book.txt' in flawbench("plant", "--list").output


def test_workflow_commands_in_a_reply_are_inert(bench, provider, flawbench):
    # Every offset, so that wrapping puts one command at the start of a line.
    explanation = " ".join("x" * width + "\n::error::pwned ##[error]pwned" for width in range(60, 81))
    finding = {"quote": "On the quay", "explanation": explanation}
    provider.script = lambda request: sample_bench.make_flawed_reply(finding)
    flawbench("run", "-m", "gpt")
    for arguments in (["explain", "sources/mara.md:eyes"], ["label", "--list"]):
        output = flawbench(*arguments).stdout
        assert "pwned" in output
        assert "##[" not in output
        assert not [line for line in output.splitlines() if line.strip().startswith("::")]


def test_dotenv_values_and_credentials_in_a_crash_are_redacted(root, flawbench):
    sample_bench.create_bench(root, sources=1)
    values = {
        "OPENAI_API_KEY_PROD": "live-0a1b2c",
        "GH_PAT": "abcdefgh",
        "DB_PASS": "pw42",
        "DATABASE_URL": "postgres://app:s3cretword@db/x",
        "LOGIN": "swordfish",
    }
    (root / ".env").write_text("\n".join(f"{name}={value}" for name, value in values.items()), "utf-8")
    unlisted_key = "sk-" + "a1B2c3D4" * 5
    script = f"env | grep -E '^({'|'.join(values)})='; echo {unlisted_key} s3cretword; exit 1"
    (root / "crash.sh").write_text(script, "utf-8")
    (root / "bench.toml").write_text('[models.bot]\ncommand = ["sh", "crash.sh"]', "utf-8")
    output = run_model(flawbench, "bot", code=3).output + str(read_tree(root / "runs"))
    assert "DB_PASS=[secret]" in output
    assert not [secret for secret in (*values.values(), unlisted_key, "s3cretword") if secret in output]


@pytest.mark.parametrize(
    ("body", "reply_path", "expected_code"),
    [
        ({"items": []}, "items", 0),
        ({"items": [], "message": "Rate limit exceeded"}, "items", 3),
        ({"text": "CLEAN", "error": "timeout"}, "text", 3),
        ({"text": "CLEAN", "padding": "x" * 2_000_000}, "text", 3),
    ],
    ids=["clean", "message", "error", "oversized"],
)
def test_endpoint_envelope_is_checked(root, provider, flawbench, body, reply_path, expected_code):
    sample_bench.create_bench(root, sources=1)
    configure_endpoint(root, provider, f'reply_path = "{reply_path}"')
    provider.script = lambda request: HttpResponse(200, body)
    run_model(flawbench, "bot", code=expected_code)
    assert next(root.glob("runs/*/replies.jsonl")).stat().st_size < 2000
