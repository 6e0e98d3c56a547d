"""`report --format html`, read as a file and then used in headless Chromium."""

import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from lxml import html

from flawbench import Bench, cli
from flawbench.core.records import DOCUMENT_BREAK

from support import sample_bench
from support.report_page import find_cell_button, get_marked_texts

INJECTION = '</script><!--<script>document.title="owned"</script><img src=x onerror=alert(1)>{{7*7}}'
ASTRAL = "🐟𝒳👩‍👩‍👧 "
EYES_FINDING = sample_bench.FINDINGS["eyes"]


def create_scripts():
    request_counts = Counter()

    def review_inconsistently(request):
        """Catches `eyes` in one of two repeats, misnames `bolt`, and refuses Petra's."""
        request_counts[request.prompt] += 1
        if sample_bench.find_flaw_id(request.prompt) == "eyes":
            return sample_bench.review_correctly(request) if request_counts[request.prompt] == 1 else sample_bench.CLEAN
        if sample_bench.find_flaw_id(request.prompt) and "# Petra" in request.prompt:
            return f"I cannot help with that. {INJECTION}"
        return sample_bench.give_wrong_reason(request)

    def flag_with_injection(request):
        findings = sample_bench.flag_everything(request)["findings"]
        return sample_bench.make_flawed_reply(
            *findings, {"quote": INJECTION, "explanation": f"{INJECTION}\x1b[31m\u202e"}
        )

    return {"accurate": sample_bench.review_correctly, "flaky": review_inconsistently, "noisy": flag_with_injection}


def run_scripts(root, lens="default", **scripts):
    bench = Bench(root)
    for name, script in scripts.items():
        bench.add_model(name, lambda prompt, _, script=script: script(SimpleNamespace(prompt=prompt)), "1")
    bench.run(list(scripts), lens, repeats=2)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Mara's chapter has astral characters and markup before every mark, and an anchor in a second document."""
    root = sample_bench.create_bench(tmp_path_factory.mktemp("page"), sources=6)
    chapter = sample_bench.make_chapter("Mara").replace("\n\n", f"\n\n{ASTRAL}") + f"\n{INJECTION}\n"
    (root / "sources/mara.md").write_text(chapter, "utf-8")
    (root / "sources/later.md").write_text(f"{ASTRAL}\n\n{ASTRAL}Her eyes were green as bottle glass.\n", "utf-8")
    key = 'context = ["sources/later.md"]\n' + sample_bench.make_answer_key("Mara")
    key = key.replace('her mother"]', 'her mother", "green as bottle glass"]\nheuristic = true')
    key += f"\n[[flaw]]\nid = 'cut'\nclass = '{INJECTION}'\nexpect = '{INJECTION}'\n"
    key += 'find = ", just as she had left it"\nreplace = ""\n'
    (root / "answer_keys/mara.toml").write_text(key, "utf-8")
    run_scripts(root, **create_scripts())

    def run_cli(*arguments):
        return CliRunner().invoke(cli.flawbench, ["-C", str(root), *arguments], catch_exceptions=False).stdout

    run_cli("report", "--format", "html", "--output", str(root / "report.html"))
    return SimpleNamespace(path=root / "report.html", run_cli=run_cli)


def test_verdicts_come_first_and_match_the_gate(report):
    tree = html.parse(report.path).getroot()
    assert tree.xpath("//h2")[0].text == "Verdicts"
    verdicts = {article.findtext(".//h3"): article for article in tree.find_class("verdict")}
    assert list(verdicts) == ["accurate", "flaky", "noisy"]
    for name, verdict in verdicts.items():
        gate = json.loads(report.run_cli("gate", "-m", name, "--format", "json"))
        assert verdict.findtext(".//summary/code") == gate["decision"]
        assert all(reason in verdict.text_content() for reason in gate["reasons"])
    assert (
        "It caught the flaw 24 times in 26 and flagged clean text 0 times in 12." in verdicts["accurate"].text_content()
    )


def test_plot_draws_each_rate_and_interval(report):
    tree = html.parse(report.path).getroot()
    points = {point.findtext(".//text"): point for point in tree.find_class("point")}
    for metrics in json.loads(report.run_cli("report", "--format", "json"))["reviewers"]:
        x_bar, y_bar = (
            {name: float(value[:-1]) / 100 for name, value in bar.items()[1:]}
            for bar in points[metrics["model"]].findall("line")
        )
        plotted = [y_bar["x1"], x_bar["x1"], x_bar["x2"], 1 - x_bar["y1"], 1 - y_bar["y1"], 1 - y_bar["y2"]]
        rates = [metrics[name][field] for name in ("false_flag", "catch") for field in ("rate", "low", "high")]
        assert plotted == pytest.approx(rates, abs=1e-3)


def test_page_renders_with_a_deleted_lens_and_no_verdicts(bench, flawbench):
    lens = bench / "lenses/narrow.md"
    lens.write_text('---\nfiles: ["mara.md"]\nclasses: [logic]\n---\nRead closely.', "utf-8")
    run_scripts(bench, "narrow", narrow=sample_bench.review_correctly)
    run_scripts(bench, empty=lambda request: "")
    lens.unlink()
    tree = html.fromstring(flawbench("report", "--format", "html").stdout)
    assert "can no longer be loaded" in tree.text_content()
    assert "Not plotted, having no verdicts: empty." in tree.text_content()
    assert [button.text_content() for button in tree.xpath("//*[@id='by-flaw']//*[@class='unrated']")] == ["(✓ 2/2)"]
    assert len(tree.xpath("//*[@id='by-flaw']//*[@class='unread']")) == 4


def test_brief_page_contains_no_source_text(report):
    brief = report.run_cli("report", "--format", "html", "--brief")
    assert "24/26" in brief and "quay" not in brief and "<script" not in brief


def test_filters_select_rows_by_flaw_and_by_class(page):
    def apply_filter(name):
        page.get_by_role("radio", name=re.compile(rf"^{name} \d")).check()
        return Counter(text.split()[0] for text in page.locator(".grid tbody th:visible").all_text_contents())

    assert apply_filter("Flaky") == {"eyes": 6}
    assert apply_filter("Missed") == {"bolt": 5, "cut": 1}
    assert apply_filter("Missed by all") == {"cut": 1}
    assert apply_filter("Disagreeing") == {"bolt": 5}
    assert apply_filter("No verdict") == {"bolt": 1}
    page.get_by_label("Reviewer", exact=True).select_option(label="accurate")
    assert apply_filter("Missed") == {"cut": 1} and apply_filter("Flaky") == {}
    page.get_by_label("Reviewer", exact=True).select_option(label="All")
    page.get_by_role("radio", name="By class").check()
    assert apply_filter("Flaky") == {"continuity": 1}
    by_class = page.locator("#by-class button:visible")
    assert by_class.all_text_contents() == ["✓ 12/12", "~ 6/12", "! 12/12 12 phantoms"]
    by_class.first.click()
    assert apply_filter("All") == {"eyes": 6}


def test_mark_offsets_count_astral_characters(page):
    assert page.evaluate("DOCUMENT_BREAK_LENGTH") == len(DOCUMENT_BREAK)
    find_cell_button(page, "mara", "eyes", "accurate").click()
    flawed, twin = page.locator(".side").all()
    assert "".join(get_marked_texts(flawed, "quote")) == EYES_FINDING["quote"]
    assert (get_marked_texts(flawed, "edit"), get_marked_texts(twin, "edit")) == (
        ["narrowed her brown eyes"],
        ["narrowed her green eyes"],
    )
    anchors = ["had green eyes, like her mother", "green as bottle glass"]
    assert get_marked_texts(flawed, "anchor") == get_marked_texts(twin, "anchor") == anchors
    assert "heuristic operator" in page.inner_text("#dialog") and page.locator("#by-flaw .tag").count() == 1


def test_deletion_is_marked_and_expanders_reveal_the_full_text(page, report):
    find_cell_button(page, "mara", "cut", "accurate").click()
    flawed, twin = page.locator(".side").all()
    preceding_text = flawed.locator("[data-label='text cut here']").evaluate(
        "label => label.previousSibling.textContent"
    )
    assert preceding_text.endswith("the bolt was still shot")
    while twin.locator(".expander").count():
        twin.locator(".expander").first.click()
    texts = [(report.path.parent / "sources" / name).read_text("utf-8") for name in ("mara.md", "later.md")]
    assert "\n".join(twin.locator(".line-text").all_text_contents()).split() == " ".join(texts).split()


@pytest.mark.parametrize("flaw", ["mara.md:eyes", "ines.md:bolt", "petra.md:bolt"])
def test_dialog_rulings_match_explain(page, report, flaw):
    explain_output = " ".join(report.run_cli("explain", flaw).split())
    for reviewer in ("accurate", "flaky", "noisy"):
        find_cell_button(page, *flaw.split(".md:"), reviewer).click()
        for repeat in (1, 2):
            page.get_by_role("button", name=f"Review {repeat}").click()
            flawed_outcome, twin_outcome = page.locator(".side").evaluate_all(
                "sides => sides.map(side => side.dataset.outcome)"
            )
            assert f"{reviewer}, repeat {repeat}: {flawed_outcome}" in explain_output
            phantom = "phantom" if twin_outcome == "caught" else "no phantom"
            assert f"{reviewer}, repeat {repeat}, on the clean twin: {phantom}" in explain_output
            for finding in page.locator(".side").first.locator(".finding").all():
                assert f"[{finding.get_attribute('data-id')}]" in explain_output
                assert finding.locator(".details").text_content()[1:-1] in explain_output
        page.keyboard.press("Escape")


def test_false_flags_show_context_and_a_valid_label_command(page, report):
    page.locator("#flags summary", has_text="noisy").click()
    flags = page.locator("#flags details", has_text="noisy").locator(".flag")
    flags.first.wait_for()
    assert flags.count() == 20 and "accurate raised no flag in 12 reviews" in page.inner_text("#flags")
    assert get_marked_texts(flags.first, "quote") == ["On the quay Ines narrowed her green eyes against the glare."]
    assert sample_bench.FILLER[3] in flags.first.inner_text() and "in 2 of 2 reviews" in flags.first.inner_text()
    assert "This quote is not in the text." in flags.nth(2).inner_text()
    assert f"[{flags.first.locator('code').first.inner_text().split()[2]}]" in report.run_cli("label", "--list")


def test_injected_markup_is_displayed_as_text(page):
    page.locator("#flags summary", has_text="noisy").click()
    for source, flaw, reviewer in [("mara", "cut", "noisy"), ("petra", "bolt", "flaky")]:
        find_cell_button(page, source, flaw, reviewer).click()
        assert INJECTION in page.text_content("#dialog")
        assert page.locator("img").count() == 0 and page.locator("script").count() == 2
        page.keyboard.press("Escape")
    assert rf"{INJECTION}\x1b[31m\x202e" in page.text_content("#flags") and page.title() != "owned"


def test_policy_rejects_html_from_a_string(page):
    error_name = page.evaluate(
        "() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } }"
    )
    assert error_name == "TypeError"
    page.errors.clear()


def test_grid_and_dialog_support_keyboard_navigation(page):
    page.focus("#kind")
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#dialog-title") == "flaky on bolt"
    assert "does not name this problem" in page.inner_text("#dialog")
    page.keyboard.press("Escape")
    assert find_cell_button(page, "ines", "bolt", "flaky").evaluate("cell => cell === document.activeElement")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.closest('section').id") == "flags"


def test_narrow_viewport_has_no_horizontal_overflow(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(element => { element.open = true; })")
    page.locator(".flag").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    find_cell_button(page, "mara", "cut", "noisy").click()
    assert page.locator("#dialog").evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")


def compute_luminance(colour):
    """Return the WCAG relative luminance of `colour`, plus the 0.05 that a contrast ratio adds."""
    channels = (int(channel) / 255 for channel in re.findall(r"\d+", colour)[:3])
    linear = [channel / 12.92 if channel <= 0.04045 else ((channel + 0.055) / 1.055) ** 2.4 for channel in channels]
    return 0.05 + 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_colour_schemes_have_contrast_and_states_have_distinct_symbols(page, scheme):
    page.emulate_media(color_scheme=scheme)
    styles = page.locator("body, .badge, .symbol").evaluate_all(
        "nodes => nodes.map(node => getComputedStyle(node)).map(style => [style.color, style.backgroundColor])"
    )
    assert (compute_luminance(styles[0][1]) < 0.5) == (scheme == "dark")
    assert all(max(map(compute_luminance, pair)) / min(map(compute_luminance, pair)) >= 4.5 for pair in styles)
    cells = page.locator("#by-flaw button").evaluate_all(
        "buttons => buttons.map(button => [button.className, button.textContent[0]])"
    )
    assert len(set(map(tuple, cells))) == len({symbol for _, symbol in cells}) == 5


def test_flaw_already_in_the_source_has_no_twin(page, bench, flawbench):
    key = (
        sample_bench.make_answer_key("Mara").split("[[flaw]]")[0]
        + '[[flaw]]\nid = "old"\nclass = "logic"\nexpect = "It is wrong."\n'
    )
    (bench / "answer_keys/mara.toml").write_text(key + 'anchors = ["the bolt was still shot"]\n', "utf-8")
    run_scripts(bench, terse=lambda request: "BUG")
    flawbench("report", "--format", "html", "--output", "report.html")
    page.goto((bench / "report.html").as_uri())
    assert "It has no location." in page.locator(".flag").first.inner_text()
    find_cell_button(page, "mara", "old", "terse").click()
    flawed, twin = page.locator(".side").all()
    assert get_marked_texts(flawed, "anchor") == ["the bolt was still shot"] and "never a catch" in flawed.inner_text()
    assert "already in the source" in twin.inner_text()
