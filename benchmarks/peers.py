"""The peers, each its real package with the best settings that we found on pool data.

Each function fits on a pool and returns a function from texts to labels.
"""

import io
import logging
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import cache

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from rdes.hardware import fast_float, pick_device
from rdes.llm import LLMSettings
from rdes.llm.label_parsing import parse_label
from rdes.settings import DEFAULTS

K = DEFAULTS.k
MODEL = LLMSettings().name
FAST_FLOAT = fast_float(pick_device())
INSTRUCTION = "Classify the text. Answer only with one of the labels below."
ANSWER_TOKENS = 20
SLOTS = 4


@cache
def _encode(encoder):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(encoder, model_kwargs={"dtype": FAST_FLOAT})
    lock = threading.Lock()  # its tokenizer cannot be shared between threads

    def encode(texts):
        with lock:
            return model.encode(texts, batch_size=64, normalize_embeddings=True, show_progress_bar=False)

    return encode


def setfit(pool, encoder):
    """With the 20 pairs of each kind for each example that its paper uses."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model, rows = SetFitModel.from_pretrained(encoder), Dataset.from_dict({"text": pool.texts, "label": pool.labels})
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        quiet = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False}
        Trainer(model, TrainingArguments(scratch, num_iterations=20, seed=0, **quiet), train_dataset=rows).train()
    return lambda texts: list(model.predict(texts))


def linear_svm(pool, encoder):
    """scikit-learn on the embedding and word and character TF-IDF."""
    tf_idf = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True),
    ).fit(pool.texts)

    def features(texts):
        return sp.hstack([tf_idf.transform(texts) * 0.5**0.5, _encode(encoder)(list(texts))], format="csr")

    svm = LinearSVC(dual=True, tol=0.01, random_state=0).fit(features(pool.texts), pool.labels)
    return lambda texts: svm.predict(features(texts)).tolist()


@cache
def _language_model():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    return tokenizer, AutoModelForCausalLM.from_pretrained(MODEL, dtype=FAST_FLOAT).to(pick_device())


@torch.inference_mode()
def generate(prompts, batch_size=16, tokens=ANSWER_TOKENS):
    """transformers, greedy, in batches of similar length that stop at the end of the line."""
    tokenizer, model = _language_model()
    ends, replies = [tokenizer.eos_token_id, *tokenizer.encode("\n")], {}
    order = np.argsort([len(tokens) for tokens in tokenizer(prompts).input_ids])
    for rows in np.array_split(order, -(-len(order) // batch_size)):
        batch = tokenizer([prompts[i] for i in rows], padding=True, return_tensors="pt").to(model.device)
        written = model.generate(**batch, max_new_tokens=tokens, do_sample=False, eos_token_id=ends)
        texts = tokenizer.batch_decode(written[:, batch.input_ids.shape[1] :], skip_special_tokens=True)
        replies.update(zip(rows, texts, strict=True))
    return [replies[i].strip() for i in range(len(prompts))]


def label_in(reply, labels):
    """A peer's reply is read by our own parser. Where it names no label, a selector's nearest example decides."""
    place = parse_label(reply, labels)
    return None if place is None else labels[place]


@cache
def langchain_embeddings(encoder, dtype=FAST_FLOAT):
    from langchain_huggingface import HuggingFaceEmbeddings

    return HuggingFaceEmbeddings(model_name=encoder, model_kwargs={"model_kwargs": {"dtype": dtype}})


def langchain_selector(pool, encoder, mmr=False, dtype=FAST_FLOAT):
    from langchain_community.vectorstores import FAISS
    from langchain_core.example_selectors import MaxMarginalRelevanceExampleSelector, SemanticSimilarityExampleSelector

    examples = [{"text": text, "label": label} for text, label in zip(pool.texts, pool.labels, strict=True)]
    kind = MaxMarginalRelevanceExampleSelector if mmr else SemanticSimilarityExampleSelector
    options = {"fetch_k": 2 * K} if mmr else {}
    return kind.from_examples(
        examples, langchain_embeddings(encoder, dtype), FAISS, k=K, input_keys=["text"], **options
    )


def langchain(pool, encoder, mmr=False):
    """The same prompt as ours, with the closest example last."""
    selector, labels = langchain_selector(pool, encoder, mmr), sorted(set(pool.labels))

    def prompt(text, shown):
        demonstrations = "".join(f"Text: {one['text']}\nLabel: {one['label']}\n" for one in reversed(shown))
        return f"{INSTRUCTION}\n\n{demonstrations}Text: {text}\nLabel:"

    def predict(texts):
        shown = [selector.select_examples({"text": text}) for text in texts]
        replies = generate(list(map(prompt, texts, shown, strict=True)))
        return [label_in(reply, labels) or own[0]["label"] for reply, own in zip(replies, shown, strict=True)]

    return predict


def dspy_knn(pool, encoder, url):
    """KNNFewShot on a server, with labelled demonstrations only: bootstrapping would cost k more calls an input.

    The JSON adapter is the faster. A `Literal` of the labels lists them all, and is five times slower.
    """
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import dspy

    logging.getLogger("dspy").setLevel(logging.ERROR)
    labels = sorted(set(pool.labels))
    signature = dspy.Signature({"text": (str, dspy.InputField()), "label": (str, dspy.OutputField())}, INSTRUCTION)
    rows = zip(pool.texts, pool.labels, strict=True)
    examples = [dspy.Example(text=text, label=label).with_inputs("text") for text, label in rows]
    embedder = dspy.Embedder(_encode(encoder), caching=False)
    optimiser = dspy.KNNFewShot(K, examples, embedder, max_bootstrapped_demos=0, max_labeled_demos=K)
    program = optimiser.compile(dspy.Predict(signature))
    lm = dspy.LM(
        "openai/smol", model_type="chat", api_base=url, api_key="none", cache=False, temperature=0, max_tokens=40
    )

    def answer(text):
        with dspy.context(lm=lm, adapter=dspy.JSONAdapter()):
            try:
                reply = program.forward(text=text).label
            except ValueError, dspy.utils.exceptions.AdapterParseError:
                reply = ""
        return label_in(reply, labels) or optimiser.KNN(text=text)[0].label

    def predict(texts):
        with redirect_stdout(None), redirect_stderr(io.StringIO()), ThreadPoolExecutor(SLOTS) as threads:
            return list(threads.map(answer, texts))

    return predict
