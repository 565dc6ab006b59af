import json
from urllib.request import Request, urlopen

import pytest
from fake_server import FakeServer, error
from tiny_workspace import FIRST_ROWS, LABELS, ROWS, Workspace, free_port, listening, own_store, wait_for

from rdes import RDESClassifier
from rdes.errors import LLMError
from rdes.integrations.mlflow_gate import Gate, Judgement, judge
from rdes.integrations.mlflow_registry import HOLDS_POOL, register
from rdes.io.labelled import LabelledTexts
from rdes.io.splits import held_out

GATE = Gate(fewest_rows=20, most_rows=1000, tolerance=0.1)


def side(rows, test):
    return [row for row in rows if held_out([row[0]], 0.3)[0] == test]


POOL, TEST = side(FIRST_ROWS, False), LabelledTexts(*map(list, zip(*side(ROWS, True), strict=True)))


@pytest.fixture(scope="module")
def fit(server):
    """Without a budget the model never asks its LLM, and is right less often."""

    def fitted(rows=POOL, budget=60):
        model = RDESClassifier("openai:fake", base_url=server.url, encoder=None, k=3, budget=budget)
        return model.fit(*zip(*rows, strict=True))

    return fitted


@pytest.fixture
def registry(tmp_path):
    with own_store(tmp_path) as store:
        yield store


def test_the_alias_follows_the_better_model_and_the_champion_is_served(registry, fit, tmp_path):
    models = {"weak": fit(budget=0), "strong": fit(), "grown": fit(side(ROWS, False), budget=0)}
    for name, model in models.items():
        model.save(name)
    said = []

    def offer(name):
        outcome = register("tickets", tmp_path / name, TEST, GATE, said.append).outcome
        versions = registry.search_model_versions("name = 'tickets'")
        return outcome, int(registry.get_model_version_by_alias("tickets", "champion").version), len(versions)

    assert offer("weak") == ("promoted", 1, 1)
    assert said == [f"Registering tickets. {HOLDS_POOL}"]
    assert offer("weak") == ("unchanged", 1, 1)
    assert offer("strong") == ("promoted", 2, 2)
    assert offer("grown") == ("refused", 2, 3)
    assert offer("grown") == ("unchanged", 2, 3)
    ours, theirs = (round(models[name].score(TEST.texts, TEST.labels) * len(TEST)) for name in ("grown", "strong"))
    assert registry.get_model_version("tickets", 3).tags["reason"] == (
        f"Of {len(TEST)} rows that neither has seen, it gets {ours} right and the champion {theirs}."
    )
    assert not [path for path in (tmp_path / ".rdes").rglob("*") if path.suffix in (".pkl", ".pickle")]

    texts, port = [*TEST.texts, ""], free_port()
    serve = f"mlflow models serve -m models:/tickets@champion --env-manager local --port {port}"
    with Workspace(tmp_path, tmp_path).background(serve, MLFLOW_TRACKING_URI="sqlite:///.rdes/mlflow.db") as process:
        wait_for(lambda: listening(port), process)
        body, headers = json.dumps({"inputs": texts}).encode(), {"Content-Type": "application/json"}
        with urlopen(Request(f"http://127.0.0.1:{port}/invocations", body, headers)) as reply:
            *served, blank = json.load(reply)["predictions"]
    assert served == models["strong"].classify(TEST.texts).to_dict("records")
    assert {"llm", "prior"} >= {row["status"] for row in served} >= {"llm"}
    assert (blank["prediction"], blank["confidence"], blank["status"]) == (None, None, "error")

    registry.set_registered_model_alias("tickets", "champion", 1)
    assert offer("strong") == ("unchanged", 1, 3), "an alias that its owner moved back stays there"


def test_a_model_that_is_just_as_good_is_promoted(fit):
    assert judge(fit(budget=0), fit(budget=0), TEST, GATE, print).outcome == "promoted"


SWAP = {LABELS[0]: LABELS[1], LABELS[1]: LABELS[0]}


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (POOL[:60], f"Its pool has 60 rows and the champion's {len(POOL)}, so the export may be cut off."),
        ([(text, label.replace(LABELS[0], "new")) for text, label in POOL], "It lacks 1 of the champion's 8 labels"),
        (
            [(text, SWAP.get(label, label)) for text, label in POOL],
            f"The labels of {sum(label in SWAP for _, label in POOL)} of the {len(POOL)} texts that both pools hold",
        ),
    ],
    ids=["cut off", "renamed", "swapped"],
)
def test_a_damaged_export_is_refused_with_its_reason(fit, rows, reason):
    judgement = judge(fit(rows, budget=0), fit(budget=0), TEST, GATE, print)
    assert judgement.outcome == "refused" and judgement.reason.startswith(reason)


def test_rows_in_either_pool_do_not_count_even_in_other_letter_case(fit):
    leaked = [(text.upper(), label) for text, label in zip(TEST.texts, TEST.labels, strict=True)]
    judgement = judge(fit(POOL + leaked[5:25], budget=0), fit(POOL + leaked[25:], budget=0), TEST, GATE, print)
    assert judgement == Judgement(
        "refused", f"Only 5 of {len(TEST)} test rows are new to both models, and registry.fewest_rows is 20."
    )


def test_a_champion_whose_llm_fails_does_not_lose_for_it(fit):
    champion = fit()
    with FakeServer(lambda prompt: error(400)) as broken, pytest.raises(LLMError):
        judge(fit(budget=0), champion.set_params(base_url=broken.url), TEST, GATE, print)
