"""Readers for the benchmarks' own formats. Each takes the contents of a split's files."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from rdes.io.label_sets import as_output
from rdes.io.labelled import LabelledTexts


def _examples(rows: Iterable[tuple[str, str]]) -> LabelledTexts:
    rows = list(rows)
    return LabelledTexts([text for text, _ in rows], [output for _, output in rows])


def bbh(content: bytes) -> LabelledTexts:
    """A task of BIG-Bench Hard."""
    return _examples((row["input"], row["target"]) for row in json.loads(content)["examples"])


def fasttext(content: bytes) -> LabelledTexts:
    """Lines of `__label__NAME text`."""
    return _examples((text, label) for label, text in re.findall(r"^__label__(\S+)\s+(.*\S)", content.decode(), re.M))


def lines(texts: bytes, labels: bytes | str) -> LabelledTexts:
    """A text a line, with a file that has a label a line, or with one label for all."""
    own = texts.decode().splitlines()
    names = [labels] * len(own) if isinstance(labels, str) else labels.decode().splitlines()
    return _examples((text.strip(), name.strip()) for text, name in zip(own, names, strict=True))


def nlupp(content: bytes) -> LabelledTexts:
    """A fold of NLU++. A row without an intent lacks the key."""
    return _examples((row["text"], as_output(row.get("intents", ()))) for row in json.loads(content))


def gsm8k(content: bytes) -> LabelledTexts:
    """An output is the worked solution without its notes for a calculator, then a line with "####" and the number."""
    examples = []
    for row in map(json.loads, content.splitlines()):
        solution, _, number = re.sub("<<.*?>>", "", row["answer"]).rpartition("####")
        examples.append((row["question"], f"{solution.strip()}\n#### {number.strip().replace(',', '')}"))
    return _examples(examples)


def top(content: bytes) -> LabelledTexts:
    """The English queries of a TSV file without quoting, with each parse as `intent(slot="words", slot=intent(…))`."""
    header, *lines = (line.decode().split("\t") for line in content.splitlines())
    query, parse = header.index("en_query"), header.index("en_parse")
    examples = []
    for cells in lines:
        tokens = iter(cells[parse].split())
        examples.append((cells[query].strip(), _top_node(next(tokens), tokens)))
    return _examples(examples)


def _top_node(opening: str, tokens: Iterator[str]) -> str:
    """Rewrite the intent or slot that `opening` starts, and use up its tokens as far as its closing bracket."""
    kind, name = opening.lower().split(":", 1)
    children, words = [], []
    while (token := next(tokens)) != "]":
        if token.startswith(("[IN:", "[SL:")):
            children.append(_top_node(token, tokens))
        else:
            words.append(token)
    if kind == "[in":
        return f"{name}({', '.join(children)})"
    values = children or [json.dumps(" ".join(words), ensure_ascii=False)]
    return ", ".join(f"{name}={value}" for value in values)


def snips(texts: bytes, tags: bytes, intents: bytes) -> LabelledTexts:
    """Parallel lines of words, BIO tags and intents, as JSON objects. A slot that is filled twice gets a list."""
    examples = []
    for text, line_tags, intent in zip(texts.splitlines(), tags.splitlines(), intents.splitlines(), strict=True):
        words = text.decode().split()
        slots: dict[str, list[str]] = {}
        for word, tag in zip(words, line_tags.decode().split(), strict=True):
            if tag.startswith("B-"):
                slots.setdefault(tag[2:], []).append(word)
            elif tag.startswith("I-"):
                slots[tag[2:]][-1] += f" {word}"
        values = {slot: spans[0] if len(spans) == 1 else spans for slot, spans in slots.items()}
        output = json.dumps({"intent": intent.decode().strip(), **values}, ensure_ascii=False)
        examples.append((" ".join(words), output))
    return _examples(examples)


def text2sql(content: bytes, parts: Collection[str]) -> LabelledTexts:
    """The questions whose `question-split` is in `parts`, each with its first SQL query and the variables filled in."""
    return _examples(
        (_filled(question["text"], question["variables"]), _filled(query["sql"][0], question["variables"]))
        for query in json.loads(content)
        for question in query["sentences"]
        if question["question-split"] in parts
    )


def _filled(template: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"\w+", lambda word: variables.get(word[0], word[0]), template)
