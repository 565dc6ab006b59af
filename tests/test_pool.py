"""How a pool merges repeats, takes corrections and forgets."""

import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rdes import limits
from rdes.errors import InputError
from rdes.examples import Pool
from rdes.io.files import write_json
from rdes.retrieval.storage import load_pool, save_pool


def pool_of(*rows, fold_case=True):
    return Pool.of(*zip(*rows, strict=True), fold_case=fold_case)


def test_the_commonest_output_wins_and_a_tie_goes_to_the_latest():
    pool = pool_of(*[("status?", "delivery")] * 200, ("STATUS?", "refund"), ("a b", "x"), ("a  b", "y"), ("c", "x"))
    found = [(example.input, example.output, example.weight, example.dissent) for example in pool.examples]
    assert found == [("status?", "delivery", 200, 1), ("c", "x", 1, 0), ("a  b", "y", 1, 1)]
    assert pool.conflicts == 2


def test_case_tells_inputs_apart_unless_it_is_folded():
    assert pool_of(("ls -a", "all"), ("ls -A", "almost all"), fold_case=False).outputs == ["all", "almost all"]


@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_counted_once(seed):
    rng = random.Random(seed)
    rows = [(rng.choice("abcdefg"), rng.choice("xyz")) for _ in range(40)]
    pool, counts = pool_of(*rows), Counter(rows)
    assert pool.outputs == sorted(pool.outputs)
    assert sum(example.weight + example.dissent for example in pool.examples) == 40
    for example in pool.examples:
        assert example.weight == counts[example.input, example.output] == max(counts[example.input, o] for o in "xyz")


def test_a_correction_replaces_even_a_much_repeated_output():
    pool = pool_of(*[("a", "x")] * 9, ("b", "x"))
    corrected, replaced = pool.corrected(["A", "a", "b", "c"], ["z", "y", "x", "x"])
    found = [(example.input, example.output, example.weight, example.source) for example in corrected.examples]
    assert found == [("b", "x", 2, "added"), ("c", "x", 1, "added"), ("a", "y", 1, "added")]
    assert (replaced, corrected.conflicts, corrected[2].id, pool.outputs) == (1, 0, pool[0].id, ["x", "x"])


def test_forgetting_takes_retyped_copies_and_nothing_else():
    texts = ["Call Ann.", "call  ann", "CALL, ANN!", "1+2", "1-2", "pay 1.5", "pay 15", "?", "!"]
    pool = pool_of(*((text, "x") for text in texts), fold_case=False)
    smaller = pool.without(["callann", "1 + 2", "Pay 1.5.", "?"])
    assert smaller.inputs == ["1-2", "pay 15", "!"]
    with pytest.raises(InputError, match="1 of these texts are not in the pool"):
        pool.without(["1-2", "1*2"])


def test_too_much_text_in_all_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CHARACTERS", 10)
    with pytest.raises(InputError, match="11 characters in all"):
        pool_of(("abcd", "x")).corrected(["efghi"], ["y"])


@pytest.mark.parametrize("fold_case", [True, False])
def test_a_saved_pool_comes_back(fold_case, tmp_path):
    pool, _ = pool_of(("a", "x"), ("a", "y"), ("b", "{\n}"), fold_case=fold_case).corrected(["c"], ["x"])
    save_pool(pool, tmp_path)
    assert load_pool(tmp_path) == pool


def test_worked_solutions_of_format_2_become_outputs(tmp_path):
    pq.write_table(pa.table({"text": ["Twice 6?"], "label": [0], "solution": ["2*6"]}), tmp_path / "pool.parquet")
    write_json(tmp_path / "index.json", {"labels": ["12"]})
    assert load_pool(tmp_path).outputs == ["2*6\n#### 12"]
