"""Problems whose answer is any number, with worked solutions in the pool."""

import hashlib
import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import ScriptedLLM

from rdes import RDESClassifier
from rdes.errors import InputError
from rdes.estimators.fitting import fit_baseline, fit_model
from rdes.estimators.methods import CURATORS, METHODS
from rdes.estimators.model import Model
from rdes.estimators.storage import load_model, save_model
from rdes.evaluation.run import run_method
from rdes.evaluation.scores import summarise
from rdes.io.ingest import read_split, write_split
from rdes.io.labelled import LabelledTexts
from rdes.llm import Meter, Reply, WriteRequest
from rdes.paper.benchmarks import load_benchmark
from rdes.prompts.numbers import for_number, for_solution, parse_number
from rdes.retrieval.index import IndexConfig, build_index
from rdes.retrieval.pool import Pool
from rdes.settings import Settings

THINGS = [f"{colour} {thing}" for colour in ("red", "green", "old", "tiny", "wet") for thing in "abcdefghijklmnop"]
SUMS = [(thing, i % 4, i % 5) for i, thing in enumerate(THINGS)]
POOL = Pool.of(
    [f"Add {a} and {b} {thing}." for thing, a, b in SUMS],
    [str(a + b) for _, a, b in SUMS],
    [f"Count the {thing}.\nThat makes {a + b}." for thing, a, b in SUMS],
)
TEST = LabelledTexts(["Add 1 and 2 pears.", "Add 1000 and 234 pears."], ["3", "1234"])
NUMBER, SOLUTION = for_number(WriteRequest("", "")), for_solution(WriteRequest("", ""))


class Adder(ScriptedLLM):
    def __init__(self):
        super().__init__(None)

    def reply(self, request):
        if request.choices:
            return Reply("yes")
        total = sum(map(int, re.findall(r"Add (\d+) and (\d+)", request.body)[-1]))
        text = f"\n{total:,}.00\nNot 7." if request.cue == "Answer:" else f" It takes 2 steps.\nAnswer: ${total:,}"
        return Reply(min((text.partition(stop)[0] for stop in request.stop), key=len))


def untrained(preset="paper", **more):
    chosen = Settings.parse({"preset": preset, "encoder": None, "k": 3, "training": {"budget": 200}} | more)
    index, held_out = build_index(POOL, IndexConfig.of(chosen))
    return Model(chosen, index, None, 4096), held_out


@pytest.mark.parametrize(
    ("request_", "reply", "number"),
    [
        (NUMBER, " 72 clips in 2 months", "72"),
        (NUMBER, " 48 + 24 = 72", "72"),
        (NUMBER, " $1,250.50.", "1250.5"),
        (NUMBER, " -$10", "-10"),
        (NUMBER, " .5", "0.5"),
        (NUMBER, " -0", "0"),
        (NUMBER, " I cannot say", None),
        (NUMBER, " She has 16 eggs and uses 7, so the answer is 9.", "9"),
        (NUMBER, "1. Take 16 eggs.\nAnswer: 9", "9"),
        (NUMBER, "To find the answer: 16 - 3 = 13.\nAnswer: 13 - 4 = 9", "9"),
        (NUMBER, "The answer is 18 (9 eggs, price = 2)", "18"),
        (NUMBER, " Of 16 she keeps 9.", "9"),
        (SOLUTION, " 3 and 4 make 7.\nAnswer: 7\nText: And 9?\nAnswer: 9", "7"),
        (SOLUTION, "<think>The answer is 1</think>So **Answer:**\n\n**200** in 3 days", "200"),
        (SOLUTION, r" Thus $\boxed{18}$ of 20.", "18"),
        (SOLUTION, " From 9 take 5, so 9-5 leaves 4.", "4"),
        (SOLUTION, " She has 10-3", "3"),
        (SOLUTION, " The sizes are 1,2,3", "3"),
    ],
)
def test_the_number_is_read_from_a_reply(request_, reply, number):
    assert parse_number(request_, reply) == number


def test_a_reply_that_was_cut_short_needs_a_whole_marked_answer():
    replies = ["It is 5, and then 6", "So.\nAnswer: 12", "Answer: 12\nTo check, 3"]
    assert [parse_number(SOLUTION, reply, cut=True) for reply in replies] == [None, None, "12"]
    assert [parse_number(NUMBER, reply, cut=True) for reply in ("18. She sells", "18 + 2")] == ["18", None]


@settings(derandomize=True, max_examples=100)
@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "{:,.2f}", "{} dollars."]), st.text(max_size=30))
def test_every_spelling_of_a_value_reads_the_same_and_nothing_raises(value, form, noise):
    assert parse_number(NUMBER, form.format(value)) == str(value)
    assert (found := parse_number(SOLUTION, noise)) is None or re.fullmatch(r"-?\d+(\.\d+)?", found)


@pytest.mark.parametrize("name", [name for name in METHODS if name != "no-llm"])
def test_every_method_gives_numbers_even_those_that_the_pool_lacks(name):
    method, llm = METHODS[name], Adder()
    model, held_out = untrained(method.preset)
    if method.learner in CURATORS:
        model = fit_baseline(model, CURATORS[method.learner], llm)
        assert model.curated
    elif method.learner:
        model = fit_model(model, held_out, llm)
        assert {point["accuracy_reward"] for point in model.curve} == ({3} if method.preset == "paper" else set())
    run = run_method(model, name, TEST, Meter(llm))
    assert run.rows.prediction.tolist() == TEST.labels
    expected = {"accuracy": 1, "invalid": 0, "real_choice": 1, "answer": "generated", "calibration_error": None}
    assert summarise(run).items() >= expected.items()


def test_without_the_llm_the_answer_is_one_of_the_pools():
    run = run_method(untrained("default")[0], "no-llm", TEST, Meter(Adder()))
    assert run.usage.llm_calls == 0 and set(run.rows.prediction) <= set(POOL.labels)


@pytest.mark.parametrize(("name", "solutions"), [("zs", 0), ("fs", 0), ("fsc", 4), ("top-k", 4)])
def test_demonstrations_have_their_own_solutions_except_in_fs(name, solutions):
    llm = Adder()
    run_method(untrained()[0], name, TEST, Meter(llm))
    assert [request.text.count("\nSolution:") for request in llm.requests] == [solutions] * 2
    worked = re.findall(
        r"Add \d and \d (.*)\.\nSolution: Count the \1\. That makes (\d)\.\nAnswer: \2", llm.requests[0].text
    )
    assert len(worked) == max(0, solutions - 1)


def test_l2m_ends_with_the_problem_itself():
    llm = Adder()
    run_method(untrained()[0], "l2m", TEST, Meter(llm))
    assert llm.requests[-1].text.endswith(f"\nQuestion: {TEST.texts[-1]}\nAnswer:")


def test_sampled_chains_vote():
    answers = iter(["1", "3", "3", "2", "no idea"])
    llm = Adder()
    llm.reply = lambda request: Reply(next(answers) if request.cue == "Answer:" else f"chain {request.seed}")
    model, _ = untrained(reasoning={"chains": 5})
    assert run_method(model, "cot", TEST.where([True]), Meter(llm)).rows.prediction.tolist() == ["3"]


def test_solutions_survive_from_the_pinned_file_to_the_saved_model(tmp_path, monkeypatch):
    line = json.dumps({"question": "Twice 600?", "answer": "2*600 = <<2*600=1200>>1200\n#### 1,200"}).encode()
    (tmp_path / "sums.jsonl").write_bytes(line)
    file = {"path": "sums.jsonl", "sha256": hashlib.sha256(line).hexdigest()}
    (tmp_path / "pin.yaml").write_text(yaml.safe_dump({"format": "gsm8k", "splits": {"pool": file, "test": file}}))
    monkeypatch.setenv("RDES_DATA_MIRROR", str(tmp_path))
    write_split(load_benchmark(tmp_path / "pin.yaml")["pool"], tmp_path / "pool.parquet")
    assert read_split(tmp_path / "pool.parquet") == LabelledTexts(["Twice 600?"], ["1200"], solutions=["2*600 = 1200"])

    save_model(untrained()[0], tmp_path / "model")
    assert load_model(tmp_path / "model")[0].index.pool.solutions == POOL.solutions
    with pytest.raises(InputError, match="open answers"):
        RDESClassifier.load(tmp_path / "model", llm=Adder())
