import pytest

from flawbench.core.records import Document
from flawbench.dataset.items import make_item
from flawbench.scoring.reply_parser import parse_reply


@pytest.mark.parametrize(
    "quote",
    [
        r"$\theta = \frac{\tau}{\beta} \times \rho$",
        r"$\alpha + \nu \sum_i x_i$",
        'limits = {"low": 9, "high": 1}',
        'send("a", [{"b": 1}], {',
    ],
)
def test_unescaped_quote_is_read_verbatim(quote):
    reply = f'{{"findings": [{{"quote": "{quote}", "explanation": "Wrong.", "severity": "major"}}], "score": 3}}'
    [finding] = parse_reply(reply, make_item("a.md", [Document("a.md", f"First.\n{quote}\n")])).findings
    assert (finding.quote, finding.explanation, finding.severity) == (quote, "Wrong.", "major")


def test_escaped_whitespace_is_not_a_latex_command():
    code = 'if ok {\n\tprint("\\note")\note()\n}'
    reply = '{"findings": [{"quote": "\\tprint(\\"\\\\note\\")\\note()", "explanation": "Wrong."}]}'
    [finding] = parse_reply(reply, make_item("a.go", [Document("a.go", code)])).findings
    assert finding.quote.strip() in code
