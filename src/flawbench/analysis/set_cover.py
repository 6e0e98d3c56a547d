"""Minimum-weight set cover, by branch and bound."""

from collections.abc import Iterable, Mapping, Sequence

_MAX_SEARCH_STEPS = 20_000

type Weight = tuple[float, ...]  # summed per component and compared lexicographically


def find_minimum_cover(sets: Mapping[int, Iterable[int]], weights: Mapping[int, Weight]) -> tuple[list[int], bool]:
    """Return the keys of the lightest selection of `sets` that covers their union, and whether it is proven optimal."""
    keys_by_element: dict[int, set[int]] = {}
    for key, elements in sets.items():
        for element in elements:
            keys_by_element.setdefault(element, set()).add(key)
    # A cover must include at least one key from each constraint.
    constraints = list(dict.fromkeys(frozenset(keys_by_element[element]) for element in sorted(keys_by_element)))

    def sum_weights(keys: Iterable[int]) -> Weight:
        return tuple(round(sum(components), 9) for components in zip(*(weights[key] for key in keys), strict=True))

    best = set(sets)
    stack: list[tuple[set[int], set[int], Sequence[frozenset[int]]]] = [(set(), set(), constraints)]
    for _ in range(_MAX_SEARCH_STEPS):
        if not stack:
            break
        selected, excluded, unsatisfied = stack.pop()
        if sum_weights(selected) >= sum_weights(best):
            continue
        if not (unsatisfied := [constraint for constraint in unsatisfied if constraint.isdisjoint(selected)]):
            best = selected
            continue
        tightest_constraint = min((constraint - excluded for constraint in unsatisfied), key=len)
        branches = sorted(tightest_constraint, key=lambda key: (weights[key], key))
        stack += reversed(
            [(selected | {key}, excluded | set(branches[:index]), unsatisfied) for index, key in enumerate(branches)]
        )
    # If the step limit ended the search, `best` may contain redundant keys.
    for key in sorted(best, key=weights.__getitem__, reverse=True):
        if all(constraint & (best - {key}) for constraint in constraints):
            best = best - {key}
    return sorted(best), not stack
