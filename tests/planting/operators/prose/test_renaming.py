import re
from random import Random

import pytest

from flawbench.core.errors import BenchError
from flawbench.planting.operators.prose.name_lists import FEMALE_NAMES, MALE_NAMES
from flawbench.planting.operators.prose.renaming import swap_names

CHAPTERS = [
    "Clara Pargeter came down to London on Monday, and she met Mr. Ives there. CLARA, said her trunk.",
    "Miss Pargeter's aunt knew the Pargeters' ways, and she told _Clara_ so. “Mr. I. is an Ives,” said Hugh.",
]


def rename_characters(texts, user_names=None, seed=1):
    return swap_names(texts, user_names or {}, Random(seed))


def test_names_are_replaced_consistently_across_forms_and_chapters():
    match = re.fullmatch(
        r"(\w+) (\w+) came down to London on Monday, and she met Mr\. (I\w+) there\. (\w+), said her trunk\.\|"
        r"Miss \2's aunt knew the \2s' ways, and she told _\1_ so\. “Mr\. I\. is an \3,” said (\w+)\.",
        "|".join(rename_characters(CHAPTERS)),
    )
    female_name, surname, abbreviated_surname, uppercase_name, male_name = match.groups()
    assert female_name in FEMALE_NAMES and male_name in MALE_NAMES and uppercase_name == female_name.upper()
    assert not {female_name, surname, abbreviated_surname, male_name} & {"Clara", "Pargeter", "Ives", "Hugh"}


def test_names_are_deterministic_per_seed():
    assert rename_characters(CHAPTERS) == rename_characters(CHAPTERS) != rename_characters(CHAPTERS, seed=2)


def test_user_names_take_precedence_and_map_word_by_word():
    first_chapter, second_chapter = rename_characters(CHAPTERS, {"Clara Pargeter": "Una Voss", "London": "Leeds"})
    assert first_chapter.startswith("Una Voss came down to Leeds") and "UNA" in first_chapter
    assert second_chapter.startswith("Miss Voss's aunt knew the Vosses' ways, and she told _Una_ so.")


def test_title_in_user_mapping_applies_to_that_character_only():
    (text,) = rename_characters(["Miss Hale met Miss Lee, and she bowed."], {"Miss Hale": "Mrs Voss", "Lee": "Orr"})
    assert text == "Mrs Voss met Miss Orr, and she bowed."


def test_name_used_as_common_word_is_not_replaced():
    (text,) = rename_characters(["“Mark my words,” said Mark. Mark smiled, for he had left his mark."])
    assert re.fullmatch(r"“Mark my words,” said (?!Mark)(\w+)\. \1 smiled, for he had left his mark\.", text)


def test_unlisted_names_are_detected_from_verbs():
    (text,) = rename_characters(
        ["Oluwaseun shrugs. Zbigniew took off his hat. He had left Gdansk, and she had left Lagos."]
    )
    assert not re.search("Oluwaseun|Zbigniew", text) and "Gdansk" in text and "Lagos" in text


def test_contract_applies_only_user_names():
    contract = "Acme shall license the General Public Terms to each party under this Agreement."
    assert rename_characters([contract], {"Acme": "Birch"}) == [contract.replace("Acme", "Birch")]


def test_empty_name_raises_error():
    with pytest.raises(BenchError, match="Clara"):
        rename_characters(CHAPTERS, {"Clara": " "})


def test_initial_that_the_text_uses_alone_is_kept():
    (text,) = rename_characters(["He said to her, among the T's you will find Mr. Tolland. She thanked Mr. Tolland."])
    assert re.search(r"T's you will find Mr\. T\w+", text)


def test_character_with_a_nickname_keeps_both_names():
    (text,) = rename_characters(["She met Mr. Tolland and Mr. Ives. “Tolly!” she said to him, and he smiled at her."])
    assert "Mr. Tolland" in text and "Tolly" in text and "Ives" not in text


def test_rare_given_name_is_never_replaced_by_one_of_a_guessed_gender():
    (text,) = rename_characters(["Zebulon smiled at her, and she ran. Zebulon laughed at her, for he was glad."])
    assert text.split()[0] not in ("Zebulon", *FEMALE_NAMES)
