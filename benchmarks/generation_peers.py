"""The peers' choices of demonstrations for generation, each made by its real package.

Every peer's choice then goes into our plain prompt and through our engine, so that only the choice differs. That
favours them: this LLM does much worse with a chat prompt such as DSPy's own. Each function returns a function from
texts to their demonstrations, as rows of the pool in the prompt's order.
"""

import io
import logging
import os
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from benchmarks.peers import K, langchain_embeddings, langchain_selector
from rdes.llm import complete

VALIDATION_ROWS = 60
CANDIDATE_PROGRAMS = 12
"""With DSPy's three fixed candidates and its bootstrapping, these use most of a budget of 1,200 calls."""


def langchain(pool, encoder, mmr=False):
    """The closest example goes last."""
    rows = SimpleNamespace(texts=pool.inputs, labels=range(len(pool)))
    selector = langchain_selector(rows, encoder, mmr)
    return lambda texts: [[one["label"] for one in selector.select_examples({"text": text})][::-1] for text in texts]


def _dspy(pool):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import dspy

    logging.getLogger("dspy").setLevel(logging.ERROR)
    return dspy, [dspy.Example(text=one.input, output=one.output).with_inputs("text") for one in pool.examples]


def dspy_knn(pool, encoder):
    """The retriever of KNNFewShot. The closest example goes last, where KNNFewShot itself would shuffle them."""
    dspy, examples = _dspy(pool)
    embed = langchain_embeddings(encoder).embed_documents
    # DSPy would embed "text: …". The field's name says nothing, so it is left out.
    embedder = dspy.Embedder(
        lambda texts: embed([text.removeprefix("text: ") for text in texts]), batch_size=len(pool), caching=False
    )
    nearest = dspy.KNNFewShot(K, examples, embedder).KNN
    return lambda texts: [[pool.row_of(one.text) for one in nearest(text=text)][::-1] for text in texts]


def with_shared_demonstrations(request):
    """The same text, with the demonstrations in the opening that the engine reads only once."""
    demonstrations, marker, text = request.body.rpartition("\nInput:")
    if not marker:
        return request
    return replace(request, instruction=f"{request.instruction}\n\n{demonstrations}", body=f"Input:{text}")


def dspy_random_search(kind, meter):
    """BootstrapFewShotWithRandomSearch, which finds one set for all inputs within the meter's budget."""
    pool = kind.pool
    dspy, examples = _dspy(pool)
    shuffled = [examples[row] for row in np.random.default_rng(0).permutation(len(pool))]
    validation, training = shuffled[:VALIDATION_ROWS], shuffled[VALIDATION_ROWS:]
    validation_texts, asked_ahead = [one.text for one in validation], set()

    def rows_of(demos):
        return tuple(pool.row_of(one["text"]) for one in demos)

    def request(text, rows):
        return with_shared_demonstrations(kind.request(kind.prompt(text, rows)))

    class OurPrompt(dspy.Adapter):
        def __call__(self, lm, lm_kwargs, signature, demos, inputs):
            text, rows = inputs["text"], rows_of(demos)
            if text in validation_texts and rows not in asked_ahead:  # one batch is faster, and the cache keeps it
                asked_ahead.add(rows)
                complete(meter.llm, [request(other, rows) for other in validation_texts])
            (reply,) = meter.ask([request(text, rows)])
            return [{"output": kind.read(kind.prompt(text, rows), reply).output or ""}]

    optimiser = dspy.BootstrapFewShotWithRandomSearch(
        lambda true, predicted, trace=None: kind.score(predicted.output, true.output),
        max_bootstrapped_demos=1,  # without reasoning, a bootstrapped demonstration is the labelled one again
        max_labeled_demos=K,
        num_candidate_programs=CANDIDATE_PROGRAMS,
        num_threads=1,
    )
    unused = dspy.LM("openai/unused", cache=False)
    with dspy.context(lm=unused, adapter=OurPrompt()), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        program = optimiser.compile(dspy.Predict("text -> output"), trainset=training, valset=validation)
    return lambda texts: [list(rows_of(program.demos))] * len(texts)


def with_one_opening(prompts, context):
    """The strategy for a peer whose demonstrations are the same for every input."""
    replies = context.meter.ask([with_shared_demonstrations(context.kind.request(prompt)) for prompt in prompts])
    return list(map(context.kind.read, prompts, replies, strict=True))
