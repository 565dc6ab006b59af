"""A classifier's policy decides how many labels and examples a prompt shows."""

import zlib

import numpy as np
import pytest
from scripted import EXAMPLE, ScriptedLLM, read_prompt

from rdes import RDESClassifier, RDESError
from rdes.llm import Reply

POOL, NEW = EXAMPLE.texts[:300], EXAMPLE.texts[300:400]
TRUTH = dict(zip(EXAMPLE.texts, EXAMPLE.labels, strict=True))


class Distractible(ScriptedLLM):
    """Favours the true label by `skill` nats, until it is offered more labels than it can `manage`."""

    def __init__(self, skill, manage):
        super().__init__(None)
        self.skill, self.manage = skill, manage

    def reply(self, request):
        true = np.array(request.choices) == TRUTH[read_prompt(request.text)[0]]
        noise = np.random.default_rng(zlib.crc32(request.text.encode())).normal(size=len(true))
        return Reply("", tuple(self.skill * (len(true) <= self.manage) * true + noise), 1, 1)


def shown(llm, **options):
    """The mean number of examples in a prompt, and of labels."""
    model = RDESClassifier(llm, encoder=None, **options).fit(POOL, EXAMPLE.labels[:300])
    prompts = [selection.demonstrations for selection in model.select(NEW)]
    assert [model.select(text)[0].prompt for text in NEW[:9]] == [one.prompt for one in model.select(NEW[:9])]
    return np.mean([(len(own), len({one.label for one in own})) for own in prompts], axis=0)


def test_a_strong_llm_is_offered_many_labels_and_a_weak_one_few():
    assert shown(Distractible(5, manage=99))[1] > 9
    assert shown(Distractible(5, manage=3))[1] < 4.5


def test_a_high_price_on_tokens_shortens_the_prompts():
    assert shown(Distractible(5, manage=99), settings={"training": {"token_price": 0.4}})[0] < 4


def test_whoever_chooses_k_gets_no_more():
    assert shown(Distractible(5, manage=99), k=3)[0] <= 3
    with pytest.raises(RDESError, match="max_k is below k"):
        shown(Distractible(5, manage=99), settings={"max_k": 4})
