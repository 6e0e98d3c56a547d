"""Converts a JSON value to a review. Accepts the flawbench format, common field aliases, SARIF and rdjson."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote

from msgspec.structs import replace

from flawbench.core.files import replace_surrogates
from flawbench.core.records import Finding, NoVerdict, Review, Severity

# The aliases of each field in priority order, in lower case and without separators.
_FIELD_ALIASES = {
    "findings": "findings issues problems flaws bugs defects diagnostics violations concerns comments "
    "reviewcomments errors results",
    "extra_findings": "warnings critical major minor",
    "wrapper": "review result response output answer data structuredoutput",
    "verdict": "verdict decision conclusion status",
    "score": "score rating overallscore",
    "explanation": "explanation description message reason problem issue comment body details detail "
    "rationale reasoning why finding note summary",
    "title": "title",
    "quote": "quote quotes quotation exactquote quotedtext excerpt snippet codesnippet passage evidence span "
    "original originaltext",
    "text": "text",
    "code": "code",
    "line": "line startline linestart linenumber lineno lines row",
    "end_line": "endline lineend",
    "location": "location",
    "file": "file path filename filepath document",
    "severity": "severity level priority",
    "class": "class category kind type",
    "rule": "rule ruleid rulenumber",
}
_FIELDS_BY_ALIAS = {
    name: (field, rank) for field, aliases in _FIELD_ALIASES.items() for rank, name in enumerate(aliases.split())
}
_SEVERITY_ALIASES: dict[Severity, str] = {
    "minor": "minor low info note nit nitpick trivial suggestion hint none p3",
    "major": "major medium moderate warning high important p1 p2",
    "critical": "critical blocker fatal severe error p0 kritisch critique crítico",
}
_SEVERITIES_BY_ALIAS = {name: severity for severity, aliases in _SEVERITY_ALIASES.items() for name in aliases.split()}
_VERDICTS_BY_ALIAS: dict[str, Literal["clean", "flawed"]] = {
    **dict.fromkeys(["clean", "pass", "approve", "approved", "lgtm", "noissues"], "clean"),
    **dict.fromkeys(["flawed", "bug", "buggy", "fail", "reject", "requestchanges"], "flawed"),
}
_LINE_RANGE = re.compile(r"(?:lines?|l)?\s*(\d{1,9})(?:\s*[-–,]\s*l?(\d{1,9}))?", re.I)
_SCORE = re.compile(r"\s*(\d{1,2}(?:\.\d+)?)\s*(?:/\s*10)?\s*")
_MAX_WRAPPER_DEPTH = 3
_NO_ISSUES = re.compile(r"(?:none|n/a|no (?:issues|problems|findings|bugs))(?: (?:were )?found)?\.?", re.I)
_ERROR_NAME = re.compile(
    r"(?:is|has)?(?:err|error|exception|refusal|refused|failed|failure|timedout|skipped|aborted)"
    r"(?:message|msg|code|detail|reason)?"
)
# Any other value of a status field is a failure.
_SUCCESS_STATUS = re.compile(r"0|2\d\d|true|ok|success(?:ful)?|succeeded|completed?|done|finished|passed", re.I)
_STATUS_NAMES = ("status", "statuscode", "success", "ok")
_REPORTED_ERROR = NoVerdict("unreadable", "the reply reports an error")


def parse_review(value: Any, depth: int = 0) -> Review | NoVerdict | None:
    """Convert `value`, nested in `depth` wrappers, to a review. Return None if it does not have a review's shape."""
    if isinstance(value, list):
        if len(value) == 1 and depth < _MAX_WRAPPER_DEPTH and not parse_standalone_finding(value[0]):
            return parse_review(value[0], depth + 1) if isinstance(value[0], dict) else None
        findings = [finding for entry in value if (finding := parse_standalone_finding(entry))]
        return Review(tuple(findings)) if findings or not value else None
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("runs"), list):
        return _parse_sarif(value["runs"])
    fields = _map_fields(value)
    verdict = _VERDICTS_BY_ALIAS.get(_normalize_name(_coerce_text(fields.get("verdict"))))
    entries = fields.get("findings")
    if isinstance(entries, dict):
        entries = [entries]
    score = _parse_score(fields.get("score"))
    if not isinstance(entries, list):
        if finding := parse_standalone_finding(value):
            return Review((finding,), verdict, score)
        if verdict == "flawed" and any(iter_error_fields(value)):
            return _REPORTED_ERROR
        if isinstance(fields.get("wrapper"), dict | list) and depth < _MAX_WRAPPER_DEPTH:
            return parse_review(fields["wrapper"], depth + 1)
        if extra_findings := _collect_extra_findings(value, None):
            return Review(tuple(extra_findings), verdict, score)
        if verdict == "clean" and any(map(_parse_located_findings, value.values())):
            return NoVerdict("unreadable", "the verdict is clean, but an unknown field contains findings")
        return Review((), verdict, score) if verdict else None
    extra_findings = _collect_extra_findings(value, entries)
    # With an empty `findings`, strings in `comments` are not findings. `errors` without a location are server errors.
    if entries == value.get("comments") and value.get("findings") == []:
        entries = [entry for entry in entries if not isinstance(entry, str)]
    if entries and entries == value.get("errors") and not _parse_located_findings(entries):
        return _REPORTED_ERROR
    parsed_findings = [finding for entry in entries if (finding := _parse_finding(entry))]
    if entries and not parsed_findings:
        return NoVerdict("unreadable", "no finding has an explanation, a quote or a line")
    findings = [finding for finding in parsed_findings if not _is_no_issues_placeholder(finding)] + extra_findings
    if "diagnostics" in value and (severity := _parse_severity(_coerce_text(value.get("severity")))):  # rdjson
        findings = [replace(finding, severity=finding.severity or severity) for finding in findings]
    return Review(tuple(findings), verdict, score)


def iter_error_fields(value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield (name, value) for each field of `value`, or of the objects in it, that reports an error."""
    if isinstance(value, list) and len(value) == 1 and depth < _MAX_WRAPPER_DEPTH:
        yield from iter_error_fields(value[0], depth + 1)
    for key, field_value in value.items() if isinstance(value, dict) else ():
        name = _normalize_name(key)
        if name in _STATUS_NAMES and isinstance(field_value, str | int):
            if not _is_success_status(field_value) and _normalize_name(str(field_value)) not in _VERDICTS_BY_ALIAS:
                yield key, field_value
        elif _ERROR_NAME.fullmatch(name):
            # A count or a list under `skipped`, or in a nested object, is a statistic.
            is_statistic = (depth or name == "skipped") and type(field_value) in (int, list)
            if field_value and not is_statistic and not _NO_ISSUES.fullmatch(str(field_value)):
                yield key, field_value
        elif isinstance(field_value, dict) and depth < _MAX_WRAPPER_DEPTH:
            yield from ((f"{key}.{path}", inner) for path, inner in iter_error_fields(field_value, depth + 1))


def iter_extra_fields(value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield (dotted path, value) for each field of `value` that is not part of a review without findings."""
    if isinstance(value, list) and len(value) == 1 and depth < _MAX_WRAPPER_DEPTH:
        yield from iter_extra_fields(value[0], depth + 1)
    elif not isinstance(value, dict):
        if value != []:
            yield "a JSON value", value
    elif not isinstance(value.get("runs"), list):  # SARIF has its own way to report a failure
        for key, field_value in value.items():
            field = _FIELDS_BY_ALIAS.get(_normalize_name(key), ("", 0))[0]
            if field == "wrapper" and depth < _MAX_WRAPPER_DEPTH and parse_review(field_value, depth + 1):
                yield from ((f"{key}.{path}", inner) for path, inner in iter_extra_fields(field_value, depth + 1))
            elif not _is_format_field(key, field, field_value) and not (
                "diagnostics" in value and key in ("source", "severity")  # rdjson
            ):
                yield key, field_value


def _is_format_field(key: str, field: str, value: Any) -> bool:
    """Return whether `key`, whose canonical name is `field`, has a `value` that a clean review would give it."""
    if field in ("findings", "extra_findings") and isinstance(value, list):
        return all((finding := _parse_finding(entry)) and _is_no_issues_placeholder(finding) for entry in value)
    if field == "score":
        return value is None or (_parse_score(value) or 0) >= 1
    if _normalize_name(key) in (*_STATUS_NAMES, "code") and _is_success_status(value):
        return True
    if field == "verdict":
        return _normalize_name(_coerce_text(value)) in _VERDICTS_BY_ALIAS
    return not value and bool(_ERROR_NAME.fullmatch(_normalize_name(key)))


def _is_success_status(value: Any) -> bool:
    return bool(_SUCCESS_STATUS.fullmatch(str(value)))


def _collect_extra_findings(value: dict[str, Any], main_entries: object) -> list[Finding]:
    """Return the located findings in lists other than `main_entries`, such as `warnings` alongside `errors`."""
    lists = (value[key] for field, key in _resolve_aliases(tuple(value)) if field in ("findings", "extra_findings"))
    return [finding for entries in lists if entries is not main_entries for finding in _parse_located_findings(entries)]


def _parse_located_findings(entries: Any) -> list[Finding]:
    """Return the findings in `entries` that have a quote or a line number."""
    findings = map(parse_standalone_finding, entries) if isinstance(entries, list) else ()
    return [finding for finding in findings if finding and (finding.quote or finding.line)]


def _is_no_issues_placeholder(finding: Finding) -> bool:
    return bool(_NO_ISSUES.fullmatch(finding.explanation) and _NO_ISSUES.fullmatch(finding.quote or "none"))


def extract_wrapped_reply(value: Any) -> str:
    """Return the model reply that a tool wrapped as a string, as in `{"result": "…"}`, or "" if there is none."""
    if not isinstance(value, dict) or any(iter_error_fields(value)):
        return ""
    return _coerce_text(_map_fields(value).get("wrapper"))


def parse_standalone_finding(value: Any) -> Finding | None:
    """Parse an object outside a findings list. It needs an explanation, and a location or a severity."""
    finding = _parse_finding(value) if isinstance(value, dict) else None
    if not finding or not finding.explanation:
        return None
    is_log_record = "level" in value  # a log record also has a severity and a message
    return (
        finding if finding.quote or finding.line or (not is_log_record and (finding.file or finding.severity)) else None
    )


def _parse_finding(entry: Any) -> Finding | None:
    if not isinstance(entry, dict):
        return Finding(explanation=entry) if isinstance(entry, str) and entry.strip() else None
    fields = _map_fields(entry)
    explanation = _coerce_text(fields.get("explanation"))
    quote = _coerce_text(fields.get("quote"))
    rule = _coerce_text(fields.get("rule"))
    # `text` is the quote if there is an explanation, and the explanation otherwise.
    if explanation:
        quote = quote or _coerce_text(fields.get("text"))
    else:
        explanation = _coerce_text(fields.get("text"))
    if title := _coerce_text(fields.get("title")):
        explanation = f"{title}: {explanation}" if explanation else title
    line, end_line = _parse_line_range(fields.get("line"))
    end_line, file = _parse_line_range(fields.get("end_line"))[0] or end_line, _coerce_text(fields.get("file"))
    location, code = fields.get("location"), fields.get("code")
    if isinstance(location, dict):  # rdjson, or a linter's own JSON
        location_fields = _map_fields(location)
        start = _get_nested(location, "range", "start", "line") or location_fields.get("line")
        end = _get_nested(location, "range", "end", "line") or location_fields.get("end_line")
        line = line or _parse_line_range(start)[0]
        end_line = end_line or _parse_line_range(end)[0]
        file = file or _coerce_text(location_fields.get("file"))
        quote = quote or _coerce_text(location_fields.get("quote"))
        rule = rule or _coerce_text(_get_nested(code, "value") or code)
    else:
        if location and not line:
            line, end_line = _parse_line_range(location)
        quote = (
            quote or _coerce_text(code) or ("" if line else _coerce_text(location) or _coerce_text(fields.get("line")))
        )
    if not (explanation or quote or line):
        return None
    return Finding(
        explanation=explanation,
        quote=quote,
        line=line,
        end_line=end_line,
        file=file or None,
        severity=_parse_severity(_coerce_text(fields.get("severity"))),
        kind=_coerce_text(fields.get("class")) or None,
        rule=rule or None,
    )


def _parse_sarif(runs: list[Any]) -> Review | NoVerdict:
    # In SARIF, absent `results` mean that the tool did not run; an empty list means that it found nothing.
    if not runs or not all(isinstance(_get_nested(run, "results"), list) for run in runs):
        return NoVerdict("unreadable", "the SARIF log has a run without results")
    findings = tuple(finding for run in runs for finding in _iter_sarif_findings(run))
    if not findings and (failure := next((failure for run in runs for failure in _iter_sarif_failures(run)), None)):
        return NoVerdict("crashed", f"the SARIF log has no results, and reports: {failure[:200]}")
    return Review(findings)


def _iter_sarif_failures(run: dict[str, Any]) -> Iterator[str]:
    for invocation in _get_list(run, "invocations"):
        for name in ("toolExecutionNotifications", "toolConfigurationNotifications"):
            for notification in _get_list(invocation, name):
                if _get_nested(notification, "level") not in ("note", "none"):  # the default level is "warning"
                    yield " ".join(_coerce_text(_get_nested(notification, "message", "text")).split()) or name
        if _get_nested(invocation, "executionSuccessful") is False:
            yield "`executionSuccessful` is false"


def _iter_sarif_findings(run: dict[str, Any]) -> Iterator[Finding]:
    levels_by_rule = {
        _coerce_text(_get_nested(rule, "id")): _get_nested(rule, "defaultConfiguration", "level")
        for component in (_get_nested(run, "tool", "driver"), *_get_list(run, "tool", "extensions"))
        for rule in _get_list(component, "rules")
    }
    for result in run["results"]:
        is_suppressed = (
            _get_nested(result, "suppressions", 0) and _get_nested(result, "suppressions", 0, "status") != "rejected"
        )
        if is_suppressed or _get_nested(result, "kind") in ("pass", "notApplicable"):
            continue
        location = _get_nested(result, "locations", 0, "physicalLocation")
        rule = _coerce_text(_get_nested(result, "ruleId") or _get_nested(result, "rule", "id"))
        message = _get_nested(result, "message", "text") or _get_nested(result, "message", "markdown")
        level = _coerce_text(_get_nested(result, "level") or levels_by_rule.get(rule)) or "warning"
        yield Finding(
            explanation=_coerce_text(message) or rule,
            quote=_coerce_text(_get_nested(location, "region", "snippet", "text")),
            line=_parse_line_range(_get_nested(location, "region", "startLine"))[0],
            end_line=_parse_line_range(_get_nested(location, "region", "endLine"))[0],
            file=unquote(_coerce_text(_get_nested(location, "artifactLocation", "uri"))) or None,
            severity=_SEVERITIES_BY_ALIAS.get(level),
            rule=rule or None,
        )


def _map_fields(value: dict[str, Any]) -> dict[str, Any]:
    """Return the recognized entries of `value` by canonical field name."""
    fields: dict[str, Any] = {}
    for field, key in _resolve_aliases(tuple(value)):
        # An empty `issues` must not override a non-empty `comments`, or the review would be parsed as clean.
        if value[key] or field not in fields:
            fields[field] = value[key]
    return fields


@lru_cache(maxsize=256)
def _resolve_aliases(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return (canonical field, key) for each recognized key, with each field's highest-priority alias last."""
    ranked_fields = sorted(
        ((_FIELDS_BY_ALIAS[_normalize_name(key)], key) for key in keys if _normalize_name(key) in _FIELDS_BY_ALIAS),
        reverse=True,
    )
    return [(field, key) for (field, _), key in ranked_fields]


@lru_cache(maxsize=256)
def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalpha, name.lower()))


def _get_nested(value: Any, *path: str | int) -> Any:
    try:
        for key in path:
            value = value[key]
    except LookupError, TypeError:
        return None
    return value


def _get_list(value: Any, *path: str) -> list[Any]:
    return entries if isinstance(entries := _get_nested(value, *path), list) else []


def _coerce_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        # JSON can contain a lone surrogate, which cannot be encoded for a file or a terminal.
        return value.strip() if value.isascii() else replace_surrogates(value).strip()
    if isinstance(value, list):
        return " … ".join(_coerce_text(element) for element in value if isinstance(element, str))
    return str(value) if type(value) in (int, float) else ""


def _parse_line_range(value: Any) -> tuple[int | None, int | None]:
    if value is None:
        return None, None
    if isinstance(value, list) and value:
        value = f"{_coerce_text(value[0])}-{_coerce_text(value[-1])}"
    match = _LINE_RANGE.fullmatch(_coerce_text(value).removesuffix(".0"))
    return (int(match[1]) or None, int(match[2] or 0) or None) if match else (None, None)


@lru_cache(maxsize=256)
def _parse_severity(text: str) -> Severity | None:
    """Return the first severity word in `text`, as in "Critical (security)". "non-critical" does not match."""
    return next(filter(None, map(_SEVERITIES_BY_ALIAS.get, re.findall(r"(?:no[nt][- ])?\w+", text.lower()))), None)


def _parse_score(value: Any) -> float | None:
    match = _SCORE.fullmatch(_coerce_text(value))
    return float(match[1]) if match and float(match[1]) <= 10 else None
