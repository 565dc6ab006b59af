import random
import string

import pytest

from rdes.duplicates import near_duplicate_groups, normalise, overlaps

THREAD = (
    "I was charged twice for the annual plan last week, and the second payment has still not come back to my account. "
    "Could somebody from billing please look into it and tell me when to expect the money?"
)


def sentence(rng, words):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(words))


@pytest.mark.parametrize(
    "pair",
    [
        ("Where's  my CARD?", "wheres my card"),
        ("Straße", "STRASSE"),
        ("caf\u00e9", "cafe\u0301"),
        ("你好，世界。", "你好世界"),
        ("ＡＢＣ", "abc"),
        ("❤\ufe0f", "❤"),
    ],
)
def test_case_punctuation_and_spacing_are_ignored(pair):
    assert normalise(pair[0]) == normalise(pair[1])
    assert near_duplicate_groups(pair).tolist() == [0, 0]


@pytest.mark.parametrize(
    "pair",
    [
        ("काम", "कम"),
        ("👍", "👎"),
        ("well 👍", "well 👎"),
        (":-)", ":-("),
        ("404", "500"),
        ("", "?"),
        ("turn the lights on", "turn the lights off"),
        ("please turn the lights on in the kitchen", "please turn the lights off in the kitchen"),
    ],
)
def test_different_texts_stay_apart(pair):
    assert normalise(pair[0]) != normalise(pair[1])
    assert near_duplicate_groups(pair).tolist() == [0, 1]


def test_templates_and_quoted_threads_are_joined():
    texts = ["Order 12 is late", THREAD, "reset my password", "Order 98,765 is late", f"Any news?\n> {THREAD}"]
    assert near_duplicate_groups(texts).tolist() == [0, 1, 2, 0, 1]


def test_edited_copies_find_their_own_original_among_many():
    rng = random.Random(0)
    originals = [sentence(rng, 30) for _ in range(600)]
    copies = [sentence(rng, 1) + text[5:] for text in originals]
    halves = [text[:90] + sentence(rng, 15) for text in originals]
    assert near_duplicate_groups(originals + copies + halves).tolist() == [*range(600), *range(1200)]


def test_thousands_of_one_template_make_one_group():
    rng = random.Random(0)
    assert set(near_duplicate_groups([f"Dear {sentence(rng, 1)}, {THREAD}" for _ in range(2000)])) == {0}


def test_near_duplicates_with_different_outputs_are_different_texts():
    texts = ["error 402, ticket 1", "error 503, ticket 2", "error 402, ticket 3", THREAD, f"Not: {THREAD}"]
    assert near_duplicate_groups(texts, ["pay", "down", "pay", "a", "b"]).tolist() == [0, 1, 0, 2, 3]
    new, labels = ["error 503 at 9", "error 402 at 10", "Error 402 at 8!"], ["down", "pay", "slip"]
    assert overlaps(["error 402 at 8"], new, ["pay"], labels).tolist() == [False, True, True]


def test_overlap_is_with_the_pool_and_not_among_the_texts():
    assert overlaps(["Order 1 is late"], ["new", "order 22 is late!", "new"]).tolist() == [False, True, False]
    assert overlaps([], ["a"]).tolist() == [False]
    assert overlaps([], []).tolist() == []
