"""Times a saved model through the library and the command line. Run it on a quiet machine, after `dvc repro`.

python benchmarks/speed.py models/banking77/smollm2-360m/rdes data/splits/banking77/test.parquet
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rdes import RDESClassifier
from rdes.data.examples import read_examples
from rdes.llm import complete


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def command(*arguments: str) -> None:
    subprocess.run([Path(sys.executable).with_name("rdes"), *arguments], check=True, capture_output=True)


def main(folder: str, table: str) -> None:
    texts, model = read_examples(Path(table)).texts, RDESClassifier.load(folder)
    model.select(texts[:1])  # loads the encoder
    one = statistics.median(seconds(model.select, [text]) for text in texts[:200])
    print(f"select, one text: {1000 * one:.1f} ms")
    print(f"select, {len(texts):,} texts: {len(texts) / seconds(model.select, texts):,.0f} a second")
    meter = model.meter()
    print(f"classify: {len(texts) / seconds(model.classify, texts, meter):,.0f} a second, with {meter.usage}")

    inputs = model.model_.index.look_up(texts[:: len(texts) // 104][:104])
    shown = zip(inputs.texts, inputs.demonstrations(inputs.nearest(model.k)), strict=True)
    requests = [model.model_.prompter.prompt(text, rows).request for text, rows in shown]
    complete(model.connection(), requests[:4])  # loads the LLM
    print(f"the LLM, asked every time: {100 / seconds(complete, model.connection(), requests[4:]):.1f} a second")
    print(f"rdes predict, start to end: {seconds(command, 'predict', folder, table):.1f} s")
    print(f"rdes --help: {seconds(command, '--help'):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cold:
        os.environ["RDES_CACHE_DIR"] = cold
        main(*sys.argv[1:])
