"""Reports the catch rule's error rates, those of two baseline rules, and the decoys' scores.

python benchmarks/accuracy.py [DIRECTORY…] [--errors] [--fit]

A directory contains labelled reviews (`*.jsonl` in a bench; by default those in tests/data), judged code-review
comments (`cells.jsonl`) or inexact quotes (`misquotes.jsonl`). Each directory is also evaluated with weights fitted
only to the other directories.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import expit
from tabulate import tabulate

from flawbench.core.records import Document, Finding, Flaw, Item, Review, Span, Target
from flawbench.dataset.build import build_dataset
from flawbench.dataset.items import make_item
from flawbench.dataset.provenance import has_weak_key
from flawbench.inference.decoys import DECOYS
from flawbench.scoring.catch_rule import ItemGrader
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.scoring.reply_parser import parse_reply
from flawbench.scoring.weights import DerivedKeyFeatures, Features, MatchFeatures

DATA_DIRECTORY = Path(__file__).resolve().parents[1] / "tests" / "data"
DEVELOPMENT_SETS = [
    DATA_DIRECTORY / name for name in ("reviews", "reviews-starter", "reviews-forecast", "reviews-pawnshop")
]
# Report only. Fitting to this set, reading its errors or gating commits on it would bias the reported accuracy.
HELD_OUT_SET = DATA_DIRECTORY / "reviews-held-out"
# Sample weights by file stem; the default is 1. These files are atypical by design, or have noisy labels.
SAMPLE_WEIGHTS = {"remarks": 0.6, "cells": 0.25}
NO_KEYWORDS_WEIGHT_FACTOR = 0.4
RIDGE_PENALTY = 0.7


class Case(NamedTuple):
    """One flaw against one review, with its label."""

    item: Item
    review: Review
    target: Target
    expected_catch: bool


type Rule = Callable[[Case], bool]


class ConfusionMatrix(NamedTuple):
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int

    @property
    def error_count(self) -> int:
        return self.false_negatives + self.false_positives

    @property
    def kappa(self) -> float:
        """Cohen's kappa (1960) for two classes."""
        tp, fn, fp, tn = self
        return 2 * (tp * tn - fn * fp) / ((tp + fn) * (fn + tn) + (tp + fp) * (fp + tn))

    def format_cells(self) -> list[str]:
        return [
            format_ratio(self.error_count, sum(self)),
            format_ratio(self.false_positives, self.false_positives + self.true_negatives),
            format_ratio(self.false_negatives, self.false_negatives + self.true_positives),
            f"{self.kappa:.2f}",
        ]


def format_ratio(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "-"


def evaluate_rule(rule: Rule, cases: Sequence[Case]) -> ConfusionMatrix:
    counts = Counter((case.expected_catch, rule(case)) for case in cases)
    return ConfusionMatrix(counts[True, True], counts[True, False], counts[False, True], counts[False, False])


def read_jsonl(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def load_labelled_reviews(path: Path) -> list[Case]:
    """Load rows that identify their item by `source` and `variant`: a flaw's `variant` or id, or null for the twin."""
    items = {
        (item.source, (item.targets[0].flaw.variant or item.targets[0].flaw.id) if item.twin else None): item
        for item in build_dataset(path.parent).items
        if item.targets
    }
    cases = []
    for row in read_jsonl(path):
        item = items[row["source"], row["variant"]]
        review = parse_reply(json.dumps(row["reply"]), item)
        cases += [Case(item, review, target, bool(row["catches"].get(target.flaw.id))) for target in item.targets]
    return cases


def load_judged_comments(path: Path) -> list[Case]:
    """Load code-review comments. They have no quotes, so every comment is located on the anchor."""
    cases = []
    for row in read_jsonl(path):
        target = Target(Flaw(id="known", kind="", expect=row["expect"]), (), (Span(0, 1),))
        item = replace(make_item("change", [Document("change.txt", "§\n")]), targets=(target,))
        review = Review(tuple(Finding(explanation=explanation, line=1) for explanation in row["explanations"]))
        cases.append(Case(item, review, target, row["caught"]))
    return cases


def load_cases(path: Path) -> list[Case]:
    return load_judged_comments(path) if path.stem == "cells" else load_labelled_reviews(path)


def remove_keywords(case: Case) -> Case:
    targets = tuple(replace(target, flaw=replace(target.flaw, keywords=())) for target in case.item.targets)
    return case._replace(item=replace(case.item, targets=targets), target=targets[case.item.targets.index(case.target)])


def remove_class_and_severity(case: Case) -> Case:
    """Hide these fields from the fit, which would otherwise reward a reviewer for omitting them."""
    findings = tuple(replace(finding, kind=None, severity=None) for finding in case.review.findings)
    return case._replace(review=replace(case.review, findings=findings))


def find_near_findings(case: Case) -> list[Finding]:
    grader = ItemGrader(case.item)
    return [finding for finding in case.review.findings if grader.is_near(finding, case.target)]


def has_near_finding(case: Case) -> bool:
    return bool(find_near_findings(case))


def has_near_keyword(case: Case) -> bool:
    return any(
        keyword.lower() in finding.explanation.lower()
        for finding in find_near_findings(case)
        for keyword in case.target.flaw.keywords
    )


def is_caught(case: Case) -> bool:
    return case.target.flaw.id in ItemGrader(case.item).find_catches(case.review)


def is_unresolved(case: Case) -> bool:
    return not is_caught(case) and case.target.flaw.id in ItemGrader(case.item).find_unresolved(case.review)


def extract_features(case: Case) -> list[Features]:
    """Return the features of each finding that is near the flaw and could be a catch."""
    finding_rulings = ItemGrader(case.item).evaluate_findings(case.review, case.target)
    return [ruling.features for ruling in finding_rulings if ruling.is_near and ruling.features]


@cache
def load_training_examples(path: Path) -> list[tuple[list[Features], bool, float]]:
    """Return (features per finding, label, sample weight) for each case that has a finding with features."""
    weighted_cases = [
        (remove_class_and_severity(case), SAMPLE_WEIGHTS.get(path.stem, 1.0)) for case in load_cases(path)
    ]
    weighted_cases += [
        (remove_keywords(case), weight * NO_KEYWORDS_WEIGHT_FACTOR)
        for case, weight in weighted_cases
        if case.target.flaw.keywords and not has_weak_key(case.target.flaw)
    ]
    return [
        (features, case.expected_catch, weight)
        for case, weight in weighted_cases
        if (features := extract_features(case))
    ]


def fit_weights(paths: Iterable[Path], feature_type: type[Features] = MatchFeatures) -> Features | None:
    """Fit a ridge logistic regression in which each case is represented by its highest-scoring finding.

    Return None if no case has features of `feature_type`.
    """
    examples = [
        example for path in paths for example in load_training_examples(path) if isinstance(example[0][0], feature_type)
    ]
    if not examples:
        return None
    features_by_case, labels, sample_weights = zip(*examples, strict=True)
    max_finding_count = max(map(len, features_by_case))
    # Padding with copies of a case's first finding does not change its maximum.
    padded_features = np.array([rows + rows[:1] * (max_finding_count - len(rows)) for rows in features_by_case], float)
    penalties = np.array([RIDGE_PENALTY * (name != "intercept") for name in feature_type._fields])

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        best_features = padded_features[np.arange(len(padded_features)), (padded_features @ weights).argmax(1)]
        log_odds = best_features @ weights
        loss = sample_weights @ (np.logaddexp(0, log_odds) - log_odds * labels) + penalties @ weights**2
        gradient = (sample_weights * (expit(log_odds) - labels)) @ best_features + 2 * penalties * weights
        return loss, gradient

    result = minimize(compute_loss_and_gradient, np.zeros(len(penalties)), jac=True, method="L-BFGS-B")
    return feature_type(*result.x.round(1).tolist())


def make_rule(weights: MatchFeatures) -> Rule:
    return lambda case: any(np.dot(features, weights) >= 0 for features in extract_features(case))


def count_decoy_catches(items: Sequence[Item], decoy: Callable[[Sequence[Document]], str]) -> tuple[int, int, int]:
    """Return the numbers of catches, phantoms and flaws for `decoy` on `items`."""
    counts_by_is_variant = Counter()
    for item in items:
        review = parse_reply(decoy(item.documents), item)
        counts_by_is_variant[bool(item.twin)] += len(ItemGrader(item).find_catches(review))
    flaw_count = sum(len(item.targets) for item in items if item.twin)
    return counts_by_is_variant[True], counts_by_is_variant[False], flaw_count


def iter_quote_location_rows(path: Path) -> Iterator[list[str]]:
    """Yield, for each kind of quote, the match rate in its own paragraph and in an unrelated paragraph."""
    paragraphs = read_jsonl(path)
    locators = [QuoteLocator(make_item("story", [Document("story.txt", row["text"])])) for row in paragraphs]
    for kind in ("normalised", "other"):
        findings = [
            (index, Finding(explanation="", quote=entry["quote"]))
            for index, row in enumerate(paragraphs)
            for entry in row["quotes"]
            if entry["kind"] == kind
        ]
        counts = (
            sum(bool(locators[index - shift].locate_finding(finding)) for index, finding in findings)
            for shift in (0, 101)
        )
        yield [kind, *(format_ratio(count, len(findings)) for count in counts)]


def measure_grading_microseconds(cases: Sequence[Case]) -> dict[str, list[float]]:
    """Time parsing and grading each review's first four findings, with a warm grader and the item padded to 25 KB."""
    durations_by_quote_kind = defaultdict(list)
    for item, review in dict.fromkeys((case.item, case.review) for case in cases if len(case.review.findings) >= 4):
        document, findings = item.primary_document, review.findings[:4]
        padding = "\n" + "Nothing to see on this line.\n" * ((25_000 - len(item.text)) // 29)
        item = replace(item, documents=(replace(document, text=document.text + padding), *item.context_documents))
        grader, durations = ItemGrader(item), []
        for iteration in range(20):  # `rule` differs in each iteration, to bypass the grader's cache
            entries = [
                {"quote": finding.quote, "explanation": finding.explanation, "rule": iteration} for finding in findings
            ]
            reply = json.dumps({"findings": entries})
            start = perf_counter()
            grader.find_catches(parse_reply(reply, item))
            durations.append(perf_counter() - start)
        is_exact = all(finding.quote in document.text for finding in findings)
        durations_by_quote_kind["exact" if is_exact else "inexact"].append(1e6 * min(durations))
    return durations_by_quote_kind


def print_errors(cases: Sequence[Case]) -> None:
    for case in cases:
        if is_caught(case) != case.expected_catch:
            flaw = case.target.flaw
            print(f"\n{'MISSED' if case.expected_catch else 'FALSE CREDIT'} {flaw.id}: {flaw.expect}")
            finding_rulings = ItemGrader(case.item).evaluate_findings(case.review, case.target)
            for ruling in sorted(finding_rulings, key=lambda ruling: (ruling.is_near, ruling.strength))[-2:]:
                finding = case.review.findings[ruling.finding_index]
                print(f"  near={ruling.is_near} {ruling.strength:.2f} {ruling.matched_words} {finding.quote!r:.100}")
                print(f"    {finding.explanation}")


def print_report(path: Path, training_paths: Sequence[Path], show_errors: bool) -> None:
    """Print the results for `path`, including those with weights fitted to `training_paths`."""
    print(f"\n## {path.parent.name}/{path.name}\n")
    if path.stem == "misquotes":
        headers = ["quotes", "found in their paragraph", "found in another"]
        print(tabulate(iter_quote_location_rows(path), headers, "github"))
        return
    has_answer_keys = path.stem != "cells"
    cases = load_cases(path)
    cases_without_keywords = list(map(remove_keywords, cases)) if has_answer_keys else []
    evaluations = {}
    if has_answer_keys:
        evaluations["location alone"] = has_near_finding, cases
        evaluations["near, and any keyword"] = has_near_keyword, cases
    evaluations["flawbench"] = is_caught, cases
    evaluations["flawbench, keys without keywords"] = is_caught, cases_without_keywords
    if any(has_weak_key(case.target.flaw) for case in cases):
        del evaluations["flawbench, keys without keywords"]
    elif weights := fit_weights(training_paths):
        refitted_rule = make_rule(weights)
        evaluations["weights from the other sets"] = refitted_rule, cases
        evaluations["the same, keys without keywords"] = refitted_rule, cases_without_keywords
    table = [
        [name, *evaluate_rule(rule, rule_cases).format_cells()]
        for name, (rule, rule_cases) in evaluations.items()
        if rule_cases
    ]
    print(tabulate(table, ["rule", "wrong", "false credit", "missed", "kappa"], "github", disable_numparse=True))
    unresolved_cases = list(filter(is_unresolved, cases))
    catch_count = sum(case.expected_catch for case in unresolved_cases)
    print(
        f"\nUnresolved: {format_ratio(len(unresolved_cases), len(cases))}; {catch_count} of them count as missed above"
    )
    if path.stem == "replies":
        items = build_dataset(path.parent).items
        table = [[name, *count_decoy_catches(items, decoy)] for name, decoy in DECOYS.items()]
        print("", tabulate(table, ["decoy", "catches", "phantoms", "flaws"], "github"), sep="\n")
        for kind, times in measure_grading_microseconds(cases).items():
            print(f"\nFour findings with {kind} quotes: median {median(times):.0f} µs, slowest {max(times):.0f} µs")
    if show_errors:
        print_errors(cases + cases_without_keywords)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="*", type=Path, default=[HELD_OUT_SET, *DEVELOPMENT_SETS])
    parser.add_argument("--errors", action="store_true", help="list every incorrect ruling")
    parser.add_argument("--fit", action="store_true", help="only print the weights fitted to these directories")
    arguments = parser.parse_args()
    paths = []
    for directory in arguments.directories:
        paths += sorted(directory.glob("*.jsonl")) or parser.error(f"{directory} contains no .jsonl file")
    training_paths = [path for path in paths if path.stem != "misquotes" and path.parent.resolve() != HELD_OUT_SET]
    if arguments.fit:
        print(*(fit_weights(training_paths, kind) for kind in (MatchFeatures, DerivedKeyFeatures)), sep="\n")
    else:
        for path in paths:
            print_report(path, [other for other in training_paths if other.parent != path.parent], arguments.errors)


if __name__ == "__main__":
    main()
