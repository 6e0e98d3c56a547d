from lxml import html

from flawbench.reporting.blocks import Bullets, Heading, Plot, Table
from flawbench.reporting.formats.markdown import render_markdown
from flawbench.reporting.formats.terminal import render_terminal
from flawbench.reporting.html import render_blocks_page
from flawbench.reporting.html.plots import build_line_chart

INJECTION = '</title><script>alert(1)</script><img src=x onerror="alert(1)">{{ 7*7 }}'


def test_every_block_type_escapes_markup():
    blocks = [
        Heading(INJECTION),
        INJECTION,
        Bullets([INJECTION]),
        Table([INJECTION, "b"], [[INJECTION, INJECTION]]),
        Plot(INJECTION, {INJECTION: [1, 2]}),
    ]
    page = html.fromstring(render_blocks_page(INJECTION, blocks))
    assert not page.xpath("//script | //img | //*[@onerror]")
    for tag in ("title", "h1", "h2", "p", "li", "th", "td", "figcaption"):
        assert INJECTION in [element.text_content() for element in page.iter(tag)]
    policy = page.xpath("//meta[@http-equiv='Content-Security-Policy']/@content")[0]
    assert "default-src 'none'" in policy and "script-src" not in policy and "unsafe" not in policy


def test_control_characters_and_lone_surrogates_are_escaped():
    assert rb"a\x1b[31m\x202e\xd800" in render_blocks_page("t", ["a\x1b[31m\u202e\ud800"]).encode()


def test_terminal_and_markdown_omit_plots():
    for render_blocks in (render_terminal, render_markdown):
        assert render_blocks(["before", Plot("Words", {"draft": [1, 2]}), "after"]) == "before\n\nafter\n"


def test_line_chart_scales_from_zero_and_skips_missing_values():
    chart = build_line_chart(Plot("Findings", {"open": [10, 5, None, 0], "new": [float("nan"), 2]}, first_round=1))
    assert [tick.text for tick in chart.x_ticks] == ["1", "2", "3", "4"]
    assert [(tick.position, tick.text) for tick in (chart.y_ticks[0], chart.y_ticks[-1])] == [(100, "0"), (0, "10")]
    assert chart.series[0].points == [(0, 0), (33.33, 50), (100, 100)]
    assert chart.series[0].segments == [((0, 0), (33.33, 50))]
    assert chart.rows[0] == ["1", "10", "n/a"]


def test_line_chart_handles_a_single_zero_and_no_values():
    assert build_line_chart(Plot("t", {"flat": [0]})).series[0].points == [(50, 100)]
    assert "<svg" not in render_blocks_page("t", [Plot("t", {"unknown": [None]}), Plot("t", {})])
