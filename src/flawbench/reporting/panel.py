"""The panel advice as blocks and as JSON data. Each reason is self-contained, so that it can be quoted on its own."""

from collections.abc import Iterator, Sequence

import msgspec

from flawbench.analysis.panel import MIN_RELIABLE_NET_CATCH, FlawKey, PanelMember, PanelRecommendation, VoteMetrics
from flawbench.core.formatting import format_count, format_dollars, format_names, format_percent
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.reporting.blocks import Block, Bullets, Heading, Table
from flawbench.reporting.rates import format_fraction, format_rate

_MAX_FLAWS_IN_REASON, _MAX_FLAWS_IN_LIST = 3, 6


def build_panel_blocks(panel: PanelRecommendation) -> Iterator[Block]:
    if len(panel.members) < 2:
        return
    members = sorted(panel.members, key=lambda member: (member.advice != "keep", -len(member.catches)))
    yield Heading("Which lens joins the panel?")
    yield _format_suggestion(panel)
    yield Bullets([_format_reason(member, panel) for member in members])
    yield Table(
        ["Reviewer", "Advice", "Flaws caught", "By it alone", "Flags added", "Cost per pass"],
        [
            [
                member.name,
                member.advice,
                str(len(member.catches)),
                str(len(member.only_it) + len(member.read_alone)),
                format_fraction(member.adds_false_flags),
                format_dollars(member.cost_per_pass),
            ]
            for member in members
        ],
    )
    warning = " Some catches are from a single review: run with --repeats 3 before you drop a lens."
    yield (
        "A reviewer is usable unless the gate would block it for false flags or false findings. "
        "It reliably catches a flaw if it reports it in at least half its reviews, after subtracting reports of that "
        f"flaw on the unedited text.{warning * panel.single_reviews}"
    )
    yield from _build_vote_blocks(panel)
    if panel.nobody and panel.suggested:
        yield (
            f"No usable reviewer catches {format_count(len(panel.nobody), 'flaw')}: "
            f"{_format_flaw_names(panel.nobody, _MAX_FLAWS_IN_LIST)}. Check the keys, or write a lens for these."
        )
    if panel.unsettled:
        yield (
            f"Verdicts are missing on {format_count(len(panel.unsettled), 'flaw')} with no catch so far: "
            f"{_format_flaw_names(panel.unsettled, _MAX_FLAWS_IN_LIST)}. Finish the runs to see who catches these."
        )
    if panel.everybody:
        yield (
            f"Every usable reviewer that read them catches {format_count(len(panel.everybody), 'flaw')}: "
            f"{_format_flaw_names(panel.everybody, _MAX_FLAWS_IN_LIST)}. These do not distinguish the reviewers."
        )


def summarize_panel(panel: PanelRecommendation) -> list[str]:
    """Return one paragraph with the suggested panel and the reviewers to drop."""
    sentences = [_format_suggestion(panel)]
    for advice, label in (("drop", "Drop"), ("undecided", "Too little evidence on")):
        if panel.suggested and (names := [member.name for member in panel.members if member.advice == advice]):
            sentences.append(f"{label} {format_names(names)}.")
    return [" ".join(sentences)]


def build_panel_data(panel: PanelRecommendation) -> dict[str, object]:
    """Return the fields of `panel`, with a `reason` added to each member."""
    members = [{**msgspec.structs.asdict(member), "reason": _format_reason(member, panel)} for member in panel.members]
    return {**msgspec.structs.asdict(panel), "members": members}


def _format_suggestion(panel: PanelRecommendation) -> str:
    if not panel.suggested:
        if any(member.standing in ("unverified", "untested") for member in panel.members):
            return "No panel can be suggested until the missing verdicts and unverified findings are settled."
        return "No panel can be suggested: no reviewer both catches flaws and passes clean text."
    names, cost = " + ".join(sorted(panel.suggested)), panel.cost_per_pass
    coverage = f"It reliably catches {panel.covered} of {format_count(panel.flaws, 'flaw')}"
    if any(member.claims for member in panel.members if member.name in panel.suggested):
        coverage += " of all classes"  # the rates of a lens cover only the classes that it claims
    if cost is None:
        return f"Suggested panel: {names}. {coverage}, at an unknown cost."
    rank = "the cheapest" if panel.proven_cheapest else "the cheapest found"
    return f"Suggested panel: {names}. {coverage} for {format_dollars(cost)} per pass, {rank} that does."


def _format_reason(member: PanelMember, panel: PanelRecommendation) -> str:
    advice, no_verdict, unrated_flaws = _format_advice(member, panel), member.no_verdict, member.no_verdict_on
    if not no_verdict.k:
        return advice
    unrated = (
        f", which leaves it unrated on {format_count(len(unrated_flaws), 'flaw')} ({_format_flaw_names(unrated_flaws)})"
    )
    review_count = format_count(no_verdict.n, "review")
    return f"{advice} It gave no verdict in {no_verdict.k} of {review_count}{unrated * bool(unrated_flaws)}."


def _format_advice(member: PanelMember, panel: PanelRecommendation) -> str:
    name, false_flags = member.name, member.worst_false_flag
    if member.standing == "noisy":
        loss = f" The panel loses {_format_flaw_names(member.only_it)} with it." * bool(member.only_it)
        frequency = f"{false_flags.k} of {format_count(false_flags.n, 'review')}"
        return (
            f"Drop {name}: it is too noisy. It flagged clean text in {frequency}, and averaged "
            f"{member.false_findings_per_item:.1f} false findings per review.{loss}"
        )
    if member.standing == "unverified":
        return f"No advice on {name}: it depends on findings that are not yet verified."
    if member.advice == "undecided" and (classes := [claim.kind for claim in member.claims if not claim.catch.n]):
        return f"No advice on {name}: it was not tested on {', '.join(classes)}. Plant flaws of each class it claims."
    if member.standing == "untested":
        return f"No advice on {name}: it has too few verdicts, on flaws or on clean text. Finish its run."
    if member.standing == "catches_nothing":
        advice = f"Drop {name}: it catches no flaw reliably."
    elif member.standing == "redundant":
        covering_names = [
            other.name
            for other in panel.members
            if other.advice == "keep" and not set(other.catches).isdisjoint(member.catches)
        ]
        flaw_count = format_count(len(member.catches), "flaw")
        advice = f"Drop {name}: it catches {flaw_count}, and none that {' + '.join(covering_names)} would miss."
    else:
        advice = f"Keep {name}: it catches {_format_contribution(member, panel)}."
    sentences = [advice, _format_costs(member), *_format_claims(member)]
    if member.advice == "keep" and member.below_gate:
        sentences.append("It misses too much to pass the gate: narrow its `classes`, or improve it.")
    return " ".join(sentences)


def _format_contribution(member: PanelMember, panel: PanelRecommendation) -> str:
    if len(panel.usable) == 1:
        return f"{format_count(len(member.catches), 'flaw')}, and it is the only usable reviewer"
    others_failed = any(
        set(other.no_verdict_on) & set(member.read_alone) for other in panel.members if other.name in panel.usable
    )
    groups = [
        (member.only_it, "that the others miss"),
        (member.read_alone, f"that no other usable reviewer {'gave a verdict on' if others_failed else 'read'}"),
    ]
    if not (member.only_it or member.read_alone):
        if len(panel.suggested) == 1:
            return f"{format_count(len(member.catches), 'flaw')}, and no other usable reviewer adds to them"
        groups = [(member.adds, "that the rest of the panel misses")]
    return " and ".join(
        f"{format_count(len(flaws), 'flaw')} {qualifier} ({_format_flaw_names(flaws)})"
        for flaws, qualifier in groups
        if flaws
    )


def _format_costs(member: PanelMember) -> str:
    """Describe the false flags and the price that `member` adds to the panel."""
    false_flags, cost = member.adds_false_flags, member.cost_per_pass
    added = f"an unconfirmed flag in {false_flags.k} of" if false_flags.k else "no false flag in"
    price = (
        "its cost is unknown" if cost is None else f"costs {format_dollars(cost)} per pass" if cost else "costs nothing"
    )
    return f"It adds {added} {format_count(false_flags.n, 'review')} of clean text, and {price}."


def _format_claims(member: PanelMember) -> Iterator[str]:
    caught: list[str] = []
    missed: list[str] = []
    untested = []
    for row in member.claims:
        catch_rate = row.catch.rate if row.net_catch.rate is None else row.net_catch.rate
        counts = format_fraction(row.catch) + (f", and {row.phantom.k} on the unedited text" if row.phantom.k else "")
        if catch_rate is None:
            untested.append(row.kind)
        else:
            (caught if catch_rate >= MIN_RELIABLE_NET_CATCH else missed).append(f"{row.kind} ({counts})")
    classes_by_verb = {"catches": caught, "mostly misses": missed, "was not tested on": untested}
    if clauses := [f"{verb} {', '.join(classes)}" for verb, classes in classes_by_verb.items() if classes]:
        yield f"Of the classes that it claims, it {'; it '.join(clauses)}."


def _build_vote_blocks(panel: PanelRecommendation) -> Iterator[Block]:
    def build_row(rule: str, vote: VoteMetrics) -> list[str]:
        return [rule, format_rate(vote.catch), format_percent(vote.net_catch.rate), format_rate(vote.false_flag)]

    rows = [build_row("Suggested panel", panel.together)] if len(panel.suggested) > 1 else []
    if has_shared_items := panel.any_flags.catch.n > 0:
        rows += [build_row("Any one reports it", panel.any_flags), build_row("Two agree on it", panel.two_agree)]
    yield Table(["As one reviewer", "Caught (95% range)", "Net catch", "False or unverified flags"], rows)
    if has_shared_items:
        yield (f"The last two rows pool {', '.join(panel.voters)}, on the items that at least two of them read.")


def _format_flaw_names(flaws: Sequence[FlawKey], limit: int = _MAX_FLAWS_IN_REASON) -> str:
    names = ", ".join(f"{flaw.source.removeprefix(f'{SOURCES_DIRECTORY}/')}:{flaw.id}" for flaw in flaws[:limit])
    return names + (f" and {len(flaws) - limit} more" if len(flaws) > limit else "")
