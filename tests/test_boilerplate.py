"""What most texts share counts for nothing."""

import textwrap

import numpy as np
import pytest
from scripted import EXAMPLE

from rdes import RDESClassifier
from rdes.boilerplate import Boilerplate
from rdes.classify.building import build_label_index
from rdes.classify.storage import load_label_index, save_label_index
from rdes.examples import Pool
from rdes.io.splits import held_out
from rdes.retrieval.encoder import SMALL
from rdes.settings import Settings

NOTICE = (
    "CONFIDENTIAL: This message and any attachments are meant only for the addressee. If you are not that person, "
    "please tell the sender at once, and delete every copy. We accept no liability for viruses (Act 12 of 1998)."
)
TEXTS, LABELS = EXAMPLE.texts[:120], EXAMPLE.labels[:120]
PLACES = {
    "end": lambda row, text: f"{text}\n\n--\n{NOTICE}",
    "start": lambda row, text: f"{NOTICE} {text}",
    "middle": lambda row, text: text.replace(" ", f" {NOTICE} ", 1),
    "both ends": lambda row, text: f"Caution, this mail was sent from outside of the organisation! {text} {NOTICE}",
    "most": lambda row, text: f"{text} {NOTICE}" if row % 3 else text,
    "rewrapped": lambda row, text: f"{text} {textwrap.fill(NOTICE, 40 + row)}",
    "Chinese": lambda row, text: f"{text} {'本邮件及其附件含有保密信息，仅限于发送给上面地址中列出的个人或群组。' * 2}",
}


def with_notice(place, texts):
    return [PLACES[place](row, text) for row, text in enumerate(texts)]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("wording", ["{}", "Hello, {}."])
def test_exactly_the_shared_passage_goes(place, wording):
    plain = [wording.format(text) if row % 5 or place == "end" else text for row, text in enumerate(TEXTS)]
    if place == "middle":
        plain = TEXTS
    texts = with_notice(place, plain)
    assert list(map(Boilerplate.of(texts).strip, texts)) == plain


@pytest.mark.parametrize(
    "texts",
    [
        [f"Translate into French, please: {text}" for text in TEXTS],
        [f"The payment service could not finish the request and gave us error {code}" for code in range(400, 500)],
        [f"{text} {NOTICE}" for text in TEXTS[:3]],
        [f"{text} {NOTICE}" if row % 3 == 0 else text for row, text in enumerate(TEXTS)],
        [f"{TEXTS[0]} {NOTICE}"] * 200 + TEXTS,
    ],
    ids=["short", "template", "few texts", "minority", "repeated"],
)
def test_other_texts_stay_whole(texts):
    assert Boilerplate.of(texts).passages == ()


@pytest.mark.parametrize(("place", "encoder"), [("start", SMALL), ("end", None), ("middle", None), ("most", None)])
def test_a_disclaimer_changes_no_result(place, encoder, tmp_path):
    new, texts = EXAMPLE.texts[-20:], with_notice(place, TEXTS)
    (plain, plain_held_out), (index, held) = (
        build_label_index(Pool.of(own, LABELS, fold_case=True), Settings(encoder=encoder)) for own in (TEXTS, texts)
    )
    assert np.array_equal(held.inputs.log_prior, plain_held_out.inputs.log_prior)
    save_label_index(index, tmp_path)
    for queries in (new, with_notice(place, new)):
        assert np.array_equal(load_label_index(tmp_path).look_up(queries).log_prior, plain.look_up(new).log_prior)
    assert held_out(texts, 0.3, LABELS).tolist() == held_out(TEXTS, 0.3, LABELS).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_a_template_stays_only_if_it_tells_the_labels_apart(seed):
    rng = np.random.default_rng(seed)
    is_bug = rng.random(len(TEXTS)) < 0.65
    texts = [f"{NOTICE} {text}" if bug else text for text, bug in zip(TEXTS, is_bug, strict=True)]
    assert not Boilerplate.of(texts, is_bug.tolist()).passages
    for others in (rng.permutation(is_bug).tolist(), LABELS, texts):
        assert Boilerplate.of(texts, others).passages
    labels = np.where(is_bug, "bug", "question").tolist()
    model = RDESClassifier(encoder=None, budget=0).fit(texts[:90], labels[:90])
    assert model.score(texts[90:], labels[90:]) > 0.9
