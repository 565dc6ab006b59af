"""Long texts, several columns of text, and the pool's choice of an encoder."""

import numpy as np
import pandas as pd
import pytest
from scripted import EXAMPLE, ScriptedLLM, majority

from rdes import RDESClassifier, RDESError
from rdes.io.splits import first_per_label
from rdes.retrieval import choice
from rdes.retrieval.encoder import MULTILINGUAL, SMALL
from rdes.retrieval.passages import LONGEST_PASSAGE, passages_of, size_of, without_markup

CHOSEN = EXAMPLE.where(label in sorted(set(EXAMPLE.labels))[::4] for label in EXAMPLE.labels)
IN_POOL = first_per_label(CHOSEN.labels, 12)
POOL, TEST = CHOSEN.where(IN_POOL), CHOSEN.where(~IN_POOL)
WHO = ["My aunt", "The neighbour", "Our dog", "A colleague", "The choir", "Some tourists", "Everybody here"]
DID = ["painted", "talked about", "walked past", "photographed", "dreamt of", "read about", "forgot about"]
WHAT = ["the old harbour", "a field of barley", "the spring fair", "two lighthouses", "an orchard", "the river"]


def buried(texts, seed):
    rng, documents = np.random.default_rng(seed), []
    for text in texts:
        sentences = [f"{rng.choice(WHO)} {rng.choice(DID)} {rng.choice(WHAT)}." for _ in range(60)]
        sentences.insert(rng.integers(40, 60), f"{text.rstrip('.')}.")
        documents.append(" ".join(sentences))
    return documents


def classifier(**options):
    return RDESClassifier(ScriptedLLM(majority), **{"encoder": SMALL, "budget": 0, **options})


@pytest.fixture(scope="module")
def short():
    return classifier().fit(POOL.texts, POOL.labels)


@pytest.mark.parametrize("long_examples", [False, True])
def test_the_telling_part_is_found_after_filler_also_by_a_loaded_model(long_examples, short, tmp_path):
    model = classifier().fit(buried(POOL.texts, 0), POOL.labels) if long_examples else short
    model.save(tmp_path / "model")
    loaded, documents = RDESClassifier.load(tmp_path / "model", llm=model.llm), buried(TEST.texts[::2], 1)
    assert loaded.score(documents, TEST.labels[::2]) > short.score(TEST.texts, TEST.labels) - 0.2 > 0.6
    assert loaded.predict_proba(documents[:5]) == pytest.approx(model.predict_proba(documents[:5]), abs=1e-3)


def test_long_examples_do_not_flatter_their_own_labels():
    """If an example's own words counted, its excerpt would fit any label that it is given."""
    labels = np.random.default_rng(0).permutation(POOL.labels)
    index = classifier(encoder=None).fit(buried(POOL.texts, 0), labels).model_.index
    assert index.record.right.mean() < 1 / len(index.labels) + 0.15


def test_a_prompt_shows_the_telling_part_and_no_markup(short):
    (body,) = buried([TEST.texts[0]], 2)
    page = f"<html><style>{'p {color: red} ' * 200}</style><!-- a template --><p class='x'>{body}</p></html>"
    (selection,) = short.select(page)
    asked = selection.prompt.rpartition("Text: ")[2]
    assert TEST.texts[0].rstrip(".") in asked and selection.cut and not set("<{") & set(asked)
    assert "Text: is <b>x</b> &amp; y\n" in short.select("is <b>x</b> &amp; y")[0].prompt


@pytest.mark.parametrize(
    ("marked", "seen"),
    [
        ("<div><b>Card</b> lost &amp; found</div>", "Card lost & found"),
        ("### Steps\n- [x] see [the log](https://a.example/b?c) ![shot](x.png)", "Steps see the log shot"),
        ("List<String> if a < b or c > d, at https://a.example/b", "List<String> if a < b or c > d, at a.example"),
        (f"data ab/c{'QUJD' * 20}/x{'QUJD' * 20}== end", "data end"),
        *(
            (code, code)
            for code in ("if x<a and y>b: handlers[name](event)", f"at {'example/payments/' * 4}Refund.java")
        ),
        ("<!-- all of it -->", "<!-- all of it -->"),
    ],
)
def test_markup_goes_and_words_stay(marked, seen):
    assert " ".join(without_markup(marked).split()) == seen


@pytest.mark.parametrize("seed", range(10))
def test_passages_are_short_and_lose_nothing(seed):
    rng = np.random.default_rng(seed)
    pieces = [
        f"{rng.choice(['word', '包裹', 'é' * 300])}{number}{rng.choice([' ', ' ', '. ', '。', '', chr(10)])}"
        for number in range(200)
    ]
    passages = passages_of("".join(pieces))
    assert max(map(size_of, passages)) < 3 * LONGEST_PASSAGE + 1
    assert all(str(number) in "".join(passages) for number in range(200))


@pytest.mark.parametrize("piece", ["<!--", "<style ", "<p ", "[", "[a](", " ", "\n", "A", "字", "http://"])
def test_a_huge_run_of_one_thing_is_answered(piece, short):
    assert short.predict([f"x{piece * (200_000 // len(piece))}x"])[0] in POOL.labels


def test_the_columns_of_a_frame_are_joined_and_remembered():
    frame = pd.DataFrame({"title": POOL.texts, "body": [None, "Thanks."] * (len(POOL) // 2)})
    model = classifier(encoder=None).fit(frame, POOL.labels)
    assert f"{POOL.texts[1]}\nThanks." in model.model_.pool.inputs
    assert model.predict(frame.assign(id=1)[["id", "body", "title"]]).tolist() == POOL.labels
    with pytest.raises(RDESError, match='no column "body", which the model was fitted on'):
        model.predict(frame.rename(columns={"body": "other"}))
    with pytest.raises(RDESError, match='"team" holds the answers'):
        classifier(encoder=None).fit(frame.assign(team=POOL.labels), pd.factorize(pd.Series(POOL.labels))[0])
    for column, message in [(POOL.labels, "holds the answers"), (1, "holds more than text")]:
        with pytest.raises(RDESError, match=message):
            classifier(encoder=None).fit(frame.assign(extra=column), POOL.labels)


GERMAN = {
    "Versand": ["Wo bleibt meine Lieferung?", "Das Paket ist nicht angekommen", "Wann wird die Bestellung zugestellt?"],
    "Zugang": ["Ich habe mein Passwort vergessen", "Die Anmeldung klappt nicht", "Mein Benutzerkonto ist gesperrt"],
}
CHINESE = {
    "Versand": ["我的包裹在哪里", "快递还没有到", "什么时候发货"],
    "Zugang": ["我忘记密码了", "无法登录", "账号被锁定了"],
}


@pytest.mark.parametrize(
    ("pool", "new"), [(GERMAN, ["Der Kurier war nie da", "Kennwort ändern"]), (CHINESE, ["物流太慢", "用户名怎么改"])]
)
def test_german_and_chinese_need_no_setting(pool, new):
    model = classifier(encoder="auto").fit([*pool["Versand"], *pool["Zugang"]], np.repeat(list(pool), 3))
    assert model.model_.index.index.config.encoder == MULTILINGUAL and "multilingual" in model.notes_[0]
    assert model.predict(new).tolist() == list(pool)


@pytest.mark.parametrize(("useful", "chosen"), [(True, SMALL), (False, None)])
def test_an_encoder_that_does_not_earn_its_cost_is_dropped(useful, chosen, monkeypatch):
    monkeypatch.setattr(choice, "contenders", lambda corpus, others=(): [SMALL, None])
    if not useful:
        noise = np.random.default_rng(0).normal
        monkeypatch.setattr(
            "rdes.retrieval.encoder._published", lambda *_: lambda texts: noise(size=(len(texts), 4)) / 2
        )
    assert classifier(encoder="auto").fit(CHOSEN.texts, CHOSEN.labels).model_.index.index.config.encoder == chosen
