"""`rdes select`: show a text's demonstrations, the reason for each, and its prompt."""

import json
from argparse import Namespace
from functools import partial

from rdes.cli.costs import announce
from rdes.cli.options import llm_of
from rdes.errors import InputError
from rdes.estimators.estimate import estimate_answers
from rdes.estimators.explain import Demonstration
from rdes.estimators.loading import load_estimator
from rdes.io.terminal import one_line, printable


def run(arguments: Namespace) -> int:
    if not arguments.text.strip():
        raise InputError("The text is empty.")
    estimator = load_estimator(arguments.model)
    model = estimator.current_model()
    if model.selector.calls(model.settings):  # the paper's policy asks the LLM between steps
        estimate = partial(estimate_answers, [model], [arguments.text], 1)
        announce(estimate, llm_of(estimator), estimator.meter().budget, dry_run=False)
    (selection,) = estimator.select([arguments.text])
    if arguments.json:
        print(json.dumps(selection.as_json(), indent=2, ensure_ascii=False))
        return 0
    for number, shown in enumerate(selection.demonstrations, start=1):
        print(f"{number}. {_described(shown)}")
    if selection.cut or selection.dropped:
        print(f"To fit the context, long texts were cut and {selection.dropped} demonstrations dropped.")
    print(f"\nPrompt:\n{printable(selection.prompt)}")
    return 0


def _described(shown: Demonstration) -> str:
    text, output, reason = one_line(shown.input), one_line(str(shown.output)), one_line(shown.reason, 400)
    if shown.label_probability is None:
        return f"{text}\n   output: {output}\n   similarity {shown.similarity:.2f}; {reason}"
    figures = f"similarity {shown.similarity:.2f}, label probability {shown.label_probability:.2f}"
    return f"[{output}] {text}\n   {figures}; {reason}"
