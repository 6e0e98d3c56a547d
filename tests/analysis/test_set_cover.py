from itertools import combinations
from random import Random

from flawbench.analysis import set_cover
from flawbench.analysis.set_cover import find_minimum_cover


def generate_problem(seed, set_count):
    """Return random sets, and for each a weight of (cost, 1), so that the number of sets breaks ties."""
    random = Random(seed)
    sets = {key: {element for element in range(12) if random.random() < 0.3} for key in range(set_count)}
    return sets, {key: (random.randrange(6), 1) for key in sets}


def is_cover(sets, keys):
    return set().union(*(sets[key] for key in keys)) == set().union(*sets.values())


def test_result_matches_exhaustive_search():
    for seed in range(100):
        sets, weights = generate_problem(seed, 7)
        covers = [keys for size in range(8) for keys in combinations(sets, size) if is_cover(sets, keys)]
        total_weights = {keys: (sum(weights[key][0] for key in keys), len(keys)) for keys in covers}
        selected, is_optimal = find_minimum_cover(sets, weights)
        assert is_optimal and total_weights[tuple(selected)] == min(total_weights.values())


def test_step_limit_gives_unproven_cover_without_redundant_sets(monkeypatch):
    monkeypatch.setattr(set_cover, "_MAX_SEARCH_STEPS", 3)
    sets, weights = generate_problem(1, 30)
    selected, is_optimal = find_minimum_cover(sets, weights)
    assert not is_optimal and is_cover(sets, selected)
    assert not any(is_cover(sets, set(selected) - {key}) for key in selected)
