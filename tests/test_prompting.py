import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import ScriptedLLM, majority

from rdes.examples import Pool
from rdes.kinds.label_parsing import parse_label
from rdes.llm import ChoiceRequest, Meter, Reply
from rdes.paper.strategies import chain_of_thought
from rdes.prompts.render import Prompter, ShortlistPrompter
from rdes.prompts.text import escape_control_tokens, estimate_tokens, shorten
from rdes.settings import Settings

POOL = Pool.of(["where is it", "refund {please}", "hello"], ["late", "refund", "small_talk"], fold_case=True)
LABELS = ("card", "card_lost", "Top_up", "top_up", "reverted_payment?", "no", "退款", "1", "-1")
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def test_the_papers_prompt_lists_every_label():
    prompt = Prompter(POOL, Settings(descriptions={"late": "not\narrived"}), 4096).prompt("$x {y}", [0, 1])
    assert prompt.request.text == (
        "Classify the text. Answer with one of these labels only.\nLabels: late, refund, small_talk\n"
        "late means: not arrived\n\n"
        "Text: where is it\nLabel: late\nText: refund {please}\nLabel: refund\nText: $x {y}\nLabel:"
    )
    assert prompt.request.choices == ("late", "refund", "small_talk")


def test_the_shortlist_offers_and_describes_only_the_labels_shown():
    options = Settings(instruction="Route it.", descriptions={"late": "not arrived", "refund": "money back"})
    request = ShortlistPrompter(POOL, options, 4096).prompt("hi", [0, 2]).request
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
    body = Prompter(pool, Settings(), 4096).prompt(text, [0, 1]).request.body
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
    roomy = ShortlistPrompter(pool, Settings(), 4096).prompt("word " * 5000, range(5))
    tight = ShortlistPrompter(pool, Settings(), 600).prompt("word " * 5000, range(5))
    assert (roomy.cut, roomy.dropped, roomy.demonstrations) == (True, 0, [0, 1, 2, 3, 4])
    assert (tight.dropped, tight.demonstrations, tight.request.choices) == (3, [3, 4], ("d", "e"))
    assert estimate_tokens(tight.request.text) < 600


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("card", "card"),
        (' "Card lost". ', "card_lost"),
        ("**CARD-LOST**", "card_lost"),
        ("Top_up", "Top_up"),
        ("'top_up'", "top_up"),
        ("TOP UP", None),
        ("reverted payment", "reverted_payment?"),
        ("-1", "-1"),
        ("Label: 1", "1"),
        ("「退款」。", "退款"),
        ('{"label": "card_lost"}', "card_lost"),
        ("It mentions a card.\nSo the answer is: card_lost", "card_lost"),
        ("This one is about card lost, I think", "card_lost"),
        ("card\nText: another\nLabel: no", "card"),
        ("<think>card, or no?</think> card_lost", "card_lost"),
        ("maybe card</think>\nno", "no"),
        ("<think>The answer is card", None),
        ("Either card or reverted payment", None),
        ("It is not card", None),
        ("I have no idea", None),
        ("", None),
    ],
)
def test_replies_are_read_generously_but_never_guessed(reply, label):
    found = parse_label(reply, LABELS)
    assert (None if found is None else LABELS[found]) == label


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("-1", "1"),
        ("1.5", "1"),
        ("C++", "C"),
        ("non-urgent", "urgent"),
        ("I think this is a complaint", "A"),
        ("Sorry, I am unable to help with that.", "help"),
    ],
)
def test_another_answer_is_not_taken_for_a_label_that_it_contains(reply, label):
    assert parse_label(reply, (label, "other")) is None


def test_a_reply_that_was_cut_short_counts_only_if_its_first_line_is_whole():
    assert parse_label("card", LABELS, cut=True) is None  # it may have been card_lost
    assert parse_label("Well, the answer is card, unless", LABELS, cut=True) is None
    assert parse_label("card\nBecause the", LABELS, cut=True) == 0


@quick
@given(st.lists(st.text(min_size=1).map(escape_control_tokens).filter(bool), min_size=1, unique=True), st.text())
def test_a_label_parses_to_itself_and_no_reply_crashes_the_parser(choices, reply):
    assert [parse_label(choice, choices) for choice in choices] == list(range(len(choices)))
    assert parse_label(reply, choices) in (None, *range(len(choices)))


def test_chain_of_thought_averages_over_separately_seeded_chains():
    class Reasoner(ScriptedLLM):
        thoughts = iter(["red", "blue", "blue"])

        def reply(self, request):
            if not request.choices:
                return Reply(next(self.thoughts))
            return Reply("", tuple(np.log([0.9, 0.1] if request.body.endswith("red\nText: x") else [0.3, 0.7])))

    llm, request = Reasoner(majority), ChoiceRequest("Classify.", "Text: x", "Label:", ("a", "b"))
    (verdict,) = chain_of_thought([request], Meter(llm), Settings.parse({"reasoning": {"chains": 3}}))
    assert verdict.probabilities == pytest.approx([0.5, 0.5])
    assert len({(thought.seed, thought.temperature > 0) for thought in llm.requests[:3]}) == 3
