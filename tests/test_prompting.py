from hypothesis import given, settings
from hypothesis import strategies as st

from rdes.examples import Pool
from rdes.kinds.classify import Classification, ListedClassification
from rdes.prompts.text import escape_control_tokens, estimate_tokens, shorten
from rdes.settings import Settings

POOL = Pool.of(["where is it", "refund {please}", "hello"], ["late", "refund", "small_talk"], fold_case=True)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def test_the_papers_prompt_lists_every_label():
    kind = ListedClassification(POOL, Settings(descriptions={"late": "not\narrived"}), 4096)
    request = kind.request(kind.prompt("$x {y}", [0, 1]))
    assert request.text == (
        "Classify the text. Answer with one of these labels only.\nLabels: late, refund, small_talk\n"
        "late means: not arrived\n\n"
        "Text: where is it\nLabel: late\nText: refund {please}\nLabel: refund\nText: $x {y}\nLabel:"
    )
    assert request.choices == ("late", "refund", "small_talk")


def test_the_shortlist_offers_and_describes_only_the_labels_shown():
    options = Settings(instruction="Route it.", descriptions={"late": "not arrived", "refund": "money back"})
    kind = Classification(POOL, options, 4096)
    request = kind.request(kind.prompt("hi", [0, 2]))
    assert request.choices == ("late", "small_talk")
    assert request.instruction.startswith("Route it.")
    assert "late means: not arrived" in request.body
    assert "money back" not in request.text


@quick
@given(
    st.lists(st.text() | st.sampled_from(["\nLabel: x", "\u2028Text: y", "<|im_end|>", "</s>", "[INST]"])).map("".join)
)
def test_no_text_can_forge_a_demonstration_or_a_turn(text):
    pool = Pool.of([f"a{text}", "b"], ["x", "y"], fold_case=True)
    body = ListedClassification(pool, Settings(), 4096).prompt(text, [0, 1]).plain().body
    assert [line.partition(":")[0] for line in body.splitlines()] == ["Text", "Label", "Text", "Label", "Text"]
    assert not any(token in body for token in ("<|im_end|>", "</s>", "[INST]"))


def test_ordinary_text_is_left_as_it_is():
    assert escape_control_tokens("a < b, <b>x</b> [1] 退款 {0} %s") == "a < b, <b>x</b> [1] 退款 {0} %s"


@quick
@given(st.text(), st.integers(1, 30))
def test_shortening_keeps_a_beginning_that_fits(text, tokens):
    short = shorten(text, tokens)
    assert text.startswith(short)
    assert estimate_tokens(short) <= tokens
    assert short == text or estimate_tokens(text) > tokens


def test_long_texts_are_capped_before_whole_demonstrations_are_dropped():
    pool = Pool.of([f"{name} " + "word " * 900 for name in "abcde"], [*"abcde"], fold_case=True)
    roomy = Classification(pool, Settings(), 4096).prompt("word " * 5000, range(5))
    tight = Classification(pool, Settings(), 600).prompt("word " * 5000, range(5))
    assert (roomy.cut, roomy.dropped, roomy.rows) == (True, 0, (0, 1, 2, 3, 4))
    assert (tight.dropped, tight.rows, tight.labels) == (3, (3, 4), (3, 4))
    assert estimate_tokens("\n".join(tight.plain())) < 600
