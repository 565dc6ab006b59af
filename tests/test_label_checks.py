import random

import pytest
from scripted import EXAMPLE, ScriptedLLM, majority

from rdes import RDESClassifier
from rdes.errors import InputError
from rdes.kinds.label_checks import check_labels


def check(labels, trusted=False):
    check_labels(["a text"] * len(labels), labels, trusted=trusted)


def three(form):
    return [form.replace("#", name) for name in ("red", "green", "blue")]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([-1] * 6 + [0, 1, 2, 3], "6 of 10 labels are -1"),
        (["-1"] * 3 + ["refund", "billing"], "unlabelled"),
        ([-1.0] * 9 + [0.0, 1.0], "unlabelled"),
        (three('{"colour": "#"}') * 9, "JSON.*--task generate or RDESGenerator"),
        (three("{'colour': '#'}"), "JSON"),
        (three('[\n {"colour": "#"}\n]'), "JSON"),
        (three("select name\nfrom #"), "SQL"),
        (three('paint(colour="#")'), "code"),
        (three("def #():\n    pass"), "code"),
        (three("grep -r # ."), "code"),
        (three("The # car was sold yesterday."), "sentences"),
        (three("['#', 'big']"), "--task multilabel"),
        (["a", "b", "c", "a, b", "b, c"], "--task multilabel"),
        (["a", "b", "a,b"], "lists of other labels"),
        (["a|b", "b|c", "c|d", "a|d"], "lists of other labels"),
    ],
)
def test_labels_that_are_something_else_are_refused_unless_trusted(labels, message):
    with pytest.raises(InputError, match=f"{message}.*--trust-labels.*trust_labels"):
        check(labels)
    check(labels, trusted=True)


@pytest.mark.parametrize(
    "labels",
    [
        sorted(set(EXAMPLE.labels)),
        ["Billing, refunds", "Billing", "Refunds", "Shipping, returns"],
        ["Billing, refunds", "Billing, invoices", "Shipping, refunds", "Shipping, invoices"],
        ["billing|other", "shipping|other", "other", "billing|refund"],
        [-1] * 6 + [0, 0, 1, 1],
        [-1, -1, 1],
        [-1] * 9 + [-2, 0, 2],
        ["1", "1,5", "2", "2,5", "5"],
        ["[BUG]", "[FEATURE]", "[1-5]", "[5-10]", "[10-20]"],
        ["Billing(EU)", "Billing (US)", "Other(s)"],
        ["C++", "C#", "<=50K", ">50K"],
        ["Select plan", "Update card", "Delete account", "Create table booking", "Drop table service"],
        three("The # car was sold yesterday.") * 5,
        three("Questions about a # card payment"),
        [True, False],
    ],
)
def test_ordinary_labels_pass_in_silence(labels, caplog):
    check(labels)
    assert not caplog.text


def test_random_sets_of_tags_are_refused():
    rng, tags = random.Random(0), ["fees", "card", "late", "lost", "top up", "login"]
    for _ in range(30):
        separator, least = rng.choice([",", ", ", ";", "|"]), rng.randint(1, 2)
        with pytest.raises(InputError, match="--task multilabel"):
            check([separator.join(sorted(rng.sample(tags, rng.randint(least, 3)))) for _ in range(40)])


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["Refund", "refund"], "Examples 1 and 2"),
        (["refund ", "refund"], "Examples 1 and 2"),
        (["refund.", "refund"], "Examples 1 and 2"),
        (["07", "70", "7"], "Examples 1 and 3"),
        (["250", "250.00"], "Examples 1 and 2"),
        (["x", "NULL"], "Example 2: NULL"),
    ],
)
def test_possible_slips_get_a_warning_that_holds_no_label(labels, warning, caplog):
    check(labels)
    assert warning in caplog.text
    assert "efund" not in caplog.text


def test_the_library_checks_on_both_ways_in(caplog):
    model = RDESClassifier(ScriptedLLM(majority), encoder=None, budget=0)
    with pytest.raises(InputError, match="unlabelled"):
        model.fit(EXAMPLE.texts[:5], [-1, -1, -1, 2, 3])
    model.fit(["money back", "late parcel"], ["refund", "delivery"]).add_examples(["repay me"], ["Refund"])
    assert "differ only in case" in caplog.text
    with pytest.raises(InputError, match="unlabelled"):
        model.add_examples(EXAMPLE.texts[:5], ["-1"] * 5)
