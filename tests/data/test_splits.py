import pytest

from rdes.io.splits import fingerprint, first_per_label, held_out

TEXTS = [f"message {number}" for number in range(2000)]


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


def test_first_rows_of_each_label_are_kept():
    assert first_per_label(list("aabac"), 2).tolist() == [True, True, True, False, True]


def test_fingerprint_changes_with_any_text_label_boundary_or_order():
    pools = [(["ab"], ["c"]), (["a"], ["bc"]), (["ab"], ["C"]), (["a", "b"], ["x", "y"]), (["b", "a"], ["y", "x"])]
    assert len({fingerprint(*pool) for pool in pools * 2}) == len(pools)
