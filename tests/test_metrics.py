"""The built-in metrics, and the parts of an output."""

import pytest

from rdes.generate.parts import Parts
from rdes.kinds.metrics import METRICS


@pytest.mark.parametrize(
    ("metric", "predicted", "true", "score"),
    [
        ("exact", " a \r\n  b\n", "a\n  b", 1),
        ("exact", "a\nb", "a\n  b", 0),
        ("exact", "A", "a", 0),
        ("json", '{"b": [1.50, 1e2], "a": null}', '{"a":null,"b":[1.5,100]}', 1),
        ("json", '"\\u00e9"', '"é"', 1),
        ("json", "[1, 2]", "[2, 1]", 0),
        ("json", "[true]", "[1]", 0),
        ("json", '["1"]', "[1]", 0),
        ("json", "[12345678901234567890123456789012]", "[12345678901234567890123456789013]", 0),
        ("json", "[-0.0]", "[0]", 1),
        ("json", "{", "{}", 0),
        ("token-f1", "The cat, the hat", "the cat sat", 4 / 7),
        ("token-f1", "我想退款", "退款", 2 / 3),
        ("token-f1", "?", "!", 0),
        ("number", "So she has $1,200.00.", "2*600\n#### 1200", 1),
        ("number", "I cannot say", "#### 3", 0),
    ],
)
def test_a_metric_gives_the_value_worked_out_on_paper(metric, predicted, true, score):
    assert METRICS[metric](predicted, true) == pytest.approx(score)


def test_outputs_that_differ_only_in_what_they_copy_have_the_same_parts():
    inputs = ["weather in Paris", "city of Lima please", "how is Oslo today"]
    outputs = ['forecast(city="Paris")', 'forecast(city="lima")', 'forecast(day="today", city="Oslo")']
    parts = Parts.of(inputs, outputs)
    assert parts.patterns.tolist() == [0, 0, 1]
    assert parts.copied == [{"paris"}, {"lima"}, {"oslo", "today"}]
    assert [word for word in parts.words if word] == ["forecast", "city", "day"]
    assert parts.matrix.sum(1).tolist() == [2 + 3, 2 + 3, 3 + 4]
