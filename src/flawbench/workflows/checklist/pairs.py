"""The corpus of a checklist: the variant of each flaw with a `rule` is a red, and its twin is the green."""

from collections.abc import Iterator, Sequence

from flawbench.core.files import compute_digest
from flawbench.core.records import Item, Record, Target
from flawbench.storage.scope import Scope
from flawbench.workflows.checklist.results import OrphanedPair
from flawbench.workflows.checklist.rules import Rule, normalize_rule_id

type SideKey = tuple[str, str, str, str | None]  # rule id, source, item id, flaw id


class Side(Record, frozen=True):
    """One side of a pair. The rule must fire at `target`, or must not fire on `item` if `target` is None."""

    rule_id: str  # normalized
    item: Item
    target: Target | None = None

    @property
    def key(self) -> SideKey:
        return self.rule_id, self.item.source, self.item.id, self.target.flaw.id if self.target else None


class Pair(Record, frozen=True):
    source: str
    flaw_id: str
    red: Side
    green: Side


class Corpus(Record, frozen=True):
    pairs: dict[str, list[Pair]]  # by normalized id, for every rule
    orphans: list[OrphanedPair]
    notes: list[str]
    content_digest: str  # covers orphans too, so that removing a rule does not change it

    @property
    def sides(self) -> list[Side]:
        """The distinct sides of all pairs."""
        all_sides = (side for pairs in self.pairs.values() for pair in pairs for side in (pair.red, pair.green))
        return list({side.key: side for side in all_sides}.values())


def _find_rule_targets(items: Sequence[Item]) -> Iterator[tuple[Item, Target, str]]:
    """Yield (item, target, normalized rule id) for each flaw that is present in an item and has a `rule`."""
    for item in items:
        for target in item.targets:
            if target.flaw.rule and (item.twin or not target.flaw.edits):
                yield item, target, normalize_rule_id(target.flaw.rule)


def collect_referenced_ids(items: Sequence[Item], scope: Scope) -> set[str]:
    """Return the normalized rule ids of the flaws in the `items` that `scope` covers."""
    return {rule_id for item, _, rule_id in _find_rule_targets(items) if scope.covers_item(item)}


def build_corpus(items: Sequence[Item], rules: Sequence[Rule], scope: Scope) -> Corpus:
    """Return the pairs of `rules` among `items`. The lens's `classes` are ignored: a flaw's `rule` is more specific."""
    twins = {(item.source, item.id): item for item in items if not item.twin}
    pairs: dict[str, list[Pair]] = {normalize_rule_id(rule.id): [] for rule in rules}
    orphans, out_of_scope, unpaired, pair_digests = [], [], [], []
    for item, target, rule_id in _find_rule_targets(items):
        flaw = target.flaw
        location = f"{item.source}:{flaw.id} ({flaw.rule})"
        if not scope.covers_item(item):
            if rule_id in pairs:
                out_of_scope.append(location)
        elif not item.twin:
            unpaired.append(location)
        else:
            pair_digests.append(
                compute_digest(rule_id, item.id, item.twin, target.edits, target.anchors, flaw.keywords)
            )
            if rule_id in pairs:
                red, green = Side(rule_id, item, target), Side(rule_id, twins[item.source, item.twin])
                pairs[rule_id].append(Pair(item.source, flaw.id, red, green))
            else:
                orphans.append(OrphanedPair(item.source, flaw.id, flaw.rule or rule_id))
    skipped_by_reason = {
        "they are outside the `files` of the lens or model": out_of_scope,
        "they have no edit, and therefore no green": unpaired,
    }
    notes = [
        f"These flaws are skipped, because {reason}: {', '.join(locations)}."
        for reason, locations in skipped_by_reason.items()
        if locations
    ]
    return Corpus(pairs, orphans, notes, compute_digest(sorted(pair_digests)))
