"""The `rdes` command: its arguments and exit codes. The work, and the slow imports, are in `rdes.cli.commands`."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from rdes.errors import OUT_OF_MEMORY, RDESError
from rdes.io.terminal import one_line

FILES = "a CSV, TSV, JSON Lines, Parquet or xlsx file"
EPILOG = """\
examples:
  rdes fit tickets.csv --out model
  rdes evaluate model held-back.csv
  rdes predict model new.xlsx --out labelled.xlsx
  rdes select model "my card was charged twice"

exit codes: 0 done, 1 failed, 2 wrong usage, 3 written but some LLM requests failed or were over the budget"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _count(value: str) -> int:
    if not value.isdecimal():
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number of 0 or more")
    return int(value)


def _llm_options(parser: argparse.ArgumentParser, budget: str) -> None:
    parser.add_argument("--llm", metavar="SPEC", help="hf:NAME_OR_PATH, openai:NAME or vllm:NAME")
    parser.add_argument("--base-url", metavar="URL", help="the address of an OpenAI-compatible server")
    parser.add_argument("--budget", type=_count, metavar="CALLS", help=budget)
    parser.add_argument("--dry-run", action="store_true", help="estimate calls, tokens and cost, and spend nothing")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other setting, such as llm.context_length=8192; may be repeated",
    )


def _table_options(parser: argparse.ArgumentParser, *, labels: bool) -> None:
    parser.add_argument("--text-column", metavar="C", help="needed unless it has a common name, such as text")
    if labels:
        parser.add_argument("--label-column", metavar="C", help="needed unless it has a common name, such as label")
    parser.add_argument("--threshold", type=float, metavar="P", help="abstain below this confidence")


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="rdes",
        description="Classify texts with an LLM shown well-chosen examples, and learn whether the LLM is worth it.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, model: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if model:
            added.add_argument("model", type=Path, metavar="DIR", help="a folder that `rdes fit` wrote")
        return added

    limit = "the most LLM calls to make; finite by default for a server"

    fit = command("fit", "train a model on labelled texts")
    fit.add_argument("table", type=Path, metavar="TRAIN", help=FILES)
    fit.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to save the model")
    _llm_options(fit, "the most LLM calls that training makes")
    fit.add_argument("--preset", choices=["default", "paper"], help="paper is the published method, unchanged")
    fit.add_argument("--agent", choices=["ppo", "q"], help="PPO or tabular Q-learning")
    fit.add_argument("--k", type=_count, metavar="N", help="demonstrations in a prompt")
    fit.add_argument("--seed", type=_count, metavar="N")
    fit.add_argument("--encoder", metavar="NAME", help="auto, a sentence-transformers model, or none for TF-IDF alone")
    fit.add_argument("--instruction", metavar="TEXT", help="the task, in a sentence for the LLM")
    fit.add_argument("--descriptions", type=Path, metavar="FILE", help="a table with the columns label, description")
    _table_options(fit, labels=True)

    predict = command("predict", "add prediction, confidence and status to each row of a file", model=True)
    predict.add_argument("table", type=Path, metavar="INPUT", help=FILES)
    predict.add_argument("--out", type=Path, metavar="FILE", help="in any of those formats; CSV on stdout without it")
    _llm_options(predict, limit)
    _table_options(predict, labels=False)

    select = command("select", "show a text's demonstrations, why each was chosen, and the exact prompt", model=True)
    select.add_argument("text", metavar="TEXT")
    select.add_argument("--json", action="store_true", help="print JSON")

    evaluate = command("evaluate", "score a model with and without its LLM on labelled texts", model=True)
    evaluate.add_argument("table", type=Path, metavar="TEST", help=FILES)
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    evaluate.add_argument("--report", type=Path, metavar="FILE", help="the HTML report; DIR-report.html without it")
    _llm_options(evaluate, limit)
    _table_options(evaluate, labels=True)

    init = command("init", "make a DVC, Prefect and MLflow workspace for your own data")
    init.add_argument("folder", type=Path, metavar="DIR")

    command("purge-cache", "delete every cached LLM reply")
    return root


def _run(arguments: argparse.Namespace) -> int:
    if arguments.command == "init":
        from rdes.cli.workspace import init_workspace

        init_workspace(arguments.folder)
        print(f"Name your data in {arguments.folder / 'params.yaml'}, then run `dvc repro` there.", file=sys.stderr)
        return 0
    if arguments.command == "purge-cache":
        from rdes.llm import purge_cache

        purge_cache()
        return 0
    from rdes.cli import commands

    return getattr(commands, arguments.command)(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    log, handler = logging.getLogger("rdes"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        print("rdes: interrupted. The LLM's replies so far are cached, so a rerun resumes.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MemoryError:
        print(f"rdes: {OUT_OF_MEMORY}", file=sys.stderr)
        return 1
    except (RDESError, OSError) as error:
        print(f"rdes: {one_line(str(error), 1000)}", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(handler)
