import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdes.llm.label_parsing import after_reasoning, parse_label
from rdes.prompts.text import escape_control_tokens

LABELS = ("card", "card_lost", "Top_up", "top_up", "reverted_payment?", "no", "退款", "1", "-1")
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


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


@pytest.mark.parametrize(
    "reply",
    [
        "Unlikely to be spam",
        "Far from spam.",
        "Anything but spam",
        "I would rule out spam.",
        "This is spam-free.",
        "Spam?",
        "Spam? No.",
        "Kein Spam",
        "It could be spam",
        "I don't think the answer is spam",
        "Wrong label: spam",
        "Label: less likely spam",
        "If it had links, it would be spam.",
        "It looks like spam, but it is genuine.",
        "It is not:\nspam",
        "Spam can be excluded.",
        "Spam: no",
        "Spam - it is not",
        "Label: spam (unlikely)",
        "Spam: 2%",
        "Spam. No, it is genuine.",
    ],
)
def test_a_label_that_is_denied_or_doubted_is_no_answer(reply):
    assert parse_label(reply, ("spam", "ham")) is None


@pytest.mark.parametrize(
    "reply",
    [
        "This is spam.",
        "Label: spam (sells pills)",
        "I would classify this as spam because it has no sender.",
        "It sells pills, so it is spam.",
    ],
)
def test_a_label_that_a_sentence_affirms_is_the_answer(reply):
    assert parse_label(reply, ("spam", "ham")) == 0


@pytest.mark.parametrize("cut", [True, False])
@pytest.mark.parametrize(
    "reply",
    [
        "**Label: billing**\n\nThe text is not about a refund, but",
        "**Label:** billing\n\nThe text",
        "Label: billing. The text asks",
        "**billing** since no refund is",
        "# Classification\n\nbilling\n\nNo refund",
        '```json\n{\n  "label": "billing",\n  "reason": "No refund',
        " billing\nText: Pay me\nLabel: refund",
        " billing\n",
        "billing (the customer was charged twice)",
        "billing - it asks about an invoice",
    ],
)
def test_a_label_that_opens_a_reply_counts_whatever_follows(reply, cut):
    assert parse_label(reply, ("refund", "billing"), cut=cut) == 1


def test_an_answer_keeps_its_layout_after_reasoning():
    assert after_reasoning("<think>so</think>\n\n  if a:\n    b\n") == "  if a:\n    b\n"
