from flawbench.core.records import Edit, Flaw
from flawbench.scoring.keyword_matching import SIMILARITY_THRESHOLD, compute_similarity, find_weak_keywords


def test_keywords_are_weak_if_vague_or_copied_from_the_replacement():
    edit = Edit("if len(queue) >= max_size:", "if len(queue) > max_size:")
    flaw = Flaw(id="x", kind="", edits=(edit,), keywords=("wrong", "the", "queue", "max_size", ">=", "overflow"))
    assert find_weak_keywords(flaw) == ["wrong", "the", "queue", "max_size"]


def test_similarity_threshold_separates_same_and_different_problems():
    explanation = "The file handle is never closed when parsing fails."
    assert compute_similarity(explanation, "On a parse failure the file handle leaks.") >= SIMILARITY_THRESHOLD
    assert compute_similarity(explanation, "This is wrong: the retry count is never reset.") < SIMILARITY_THRESHOLD
