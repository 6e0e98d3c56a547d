"""`--format rdjson`: findings for reviewdog."""

from flawbench.reporting.diagnostics import build_diagnostics
from flawbench.reporting.formats.json import render_json
from flawbench.reporting.formats.markdown import escape_markdown
from flawbench.workflows.review.result import ReviewReport

_SEVERITY_BY_LEVEL = {"error": "ERROR", "warning": "WARNING", "note": "INFO"}


def render_rdjson(report: ReviewReport) -> str:
    diagnostics = [
        {
            # reviewdog posts the message as Markdown.
            "message": "\n\n".join(map(escape_markdown, filter(None, diagnostic.paragraphs))),
            "location": {
                "path": diagnostic.path,
                "range": {"start": {"line": diagnostic.start_line}, "end": {"line": diagnostic.end_line}},
            },
            "severity": _SEVERITY_BY_LEVEL[diagnostic.level],
            "code": {"value": diagnostic.rule},
        }
        for diagnostic in build_diagnostics(report)
    ]
    return render_json({"source": {"name": "flawbench"}, "diagnostics": diagnostics})
