"""Reading the final number of a worked solution."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdes.kinds.numbers import final_number


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (" 48 + 24 = 72", "72"),
        (" $1,250.50.", "1250.5"),
        (" -$10", "-10"),
        (" .5", "0.5"),
        (" -0", "0"),
        (" I cannot say", None),
        (" She has 16 eggs and uses 7, so the answer is 9.", "9"),
        ("1. Take 16 eggs.\nAnswer: 9", "9"),
        ("To find the answer: 16 - 3 = 13.\nAnswer: 13 - 4 = 9", "9"),
        ("The answer is 18 (9 eggs, price = 2)", "18"),
        (" Of 16 she keeps 9.", "9"),
        (" 3 and 4 make 7.\nAnswer: 7\nText: And 9?\nAnswer: 9", "7"),
        ("So **Answer:**\n\n**200** in 3 days", "200"),
        (r" Thus $\boxed{18}$ of 20.", "18"),
        (" From 9 take 5, so 9-5 leaves 4.", "4"),
        (" She has 10-3", "3"),
        (" The sizes are 1,2,3", "3"),
        ("2 * 600 = 1200\n#### 1,200 in 2 days", "1200"),
    ],
)
def test_the_final_number_is_read_from_a_text(text, number):
    assert final_number(text) == number


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "{:,.2f}", "{} dollars."]), st.text(max_size=30))
def test_every_spelling_of_a_value_reads_the_same_and_nothing_raises(value, form, noise):
    assert final_number(form.format(value)) == str(value)
    assert (found := final_number(noise)) is None or re.fullmatch(r"-?\d+(\.\d+)?", found)
