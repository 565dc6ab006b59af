import random
import string

import pytest

from rdes.io.splits import fingerprint, first_per_label, held_out

RANDOM = random.Random(0)
TEXTS = ["message " + "".join(RANDOM.choices(string.ascii_lowercase, k=9)) for _ in range(2000)]


def test_about_the_share_is_held_out():
    assert held_out(TEXTS, 0.2).mean() == pytest.approx(0.2, abs=0.03)
    assert not held_out(TEXTS, 0).any()
    assert held_out(TEXTS, 1).all()


def test_side_survives_growth_reordering_and_retyping():
    retyped = [f"{text.upper()}!" for text in reversed(TEXTS)]
    assert held_out(retyped, 0.3)[::-1][:500].tolist() == held_out(TEXTS[:500], 0.3).tolist()


def test_side_is_set_by_the_sha256_of_the_text():
    share = 0xBA7816BF / 2**32  # sha256("abc") starts with these bytes
    assert held_out(["A b c"], share + 1e-6).tolist() == [True]
    assert held_out(["A b c"], share - 1e-6).tolist() == [False]


def test_texts_that_differ_in_a_number_stay_together_whatever_their_order():
    twins = [f"{text} about order {number}" for number in (17, 90210, 3) for text in TEXTS[:300]]
    sides = held_out(twins, 0.3, ["late"] * 900).reshape(3, 300)
    assert (sides == sides[0]).all()
    assert sides.mean() == pytest.approx(0.3, abs=0.07)
    assert held_out(twins[:599:-1], 0.3, ["late"] * 300)[::-1].tolist() == sides[0].tolist()


def test_an_edited_copy_joins_the_side_of_its_original():
    originals = [" ".join(TEXTS[start : start + 20]).replace("message", "") for start in range(0, 2000, 20)]
    grown = held_out(originals + [f"Re: {text}" for text in originals], 0.3, ["a"] * 200)
    assert grown[:100].tolist() == grown[100:].tolist() == held_out(originals, 0.3, ["a"] * 100).tolist()


def test_a_number_that_decides_the_label_makes_another_text_and_a_conflicting_label_does_not():
    codes = [str(code) for code in range(400, 600)]
    assert held_out([f"error {code}" for code in codes], 0.3, codes).mean() == pytest.approx(0.3, abs=0.1)
    sides = held_out(TEXTS[:200] + [text.upper() for text in TEXTS[:200]], 0.3, ["a"] * 200 + ["b"] * 200)
    assert sides[:200].tolist() == sides[200:].tolist()


def test_first_rows_of_each_label_are_kept():
    assert first_per_label(list("aabac"), 2).tolist() == [True, True, True, False, True]


def test_fingerprint_changes_with_any_text_label_boundary_or_order():
    pools = [(["ab"], ["c"]), (["a"], ["bc"]), (["ab"], ["C"]), (["a", "b"], ["x", "y"]), (["b", "a"], ["y", "x"])]
    assert len({fingerprint(*pool) for pool in pools * 2}) == len(pools)
