"""Generation: the output is any text, such as JSON, SQL, a parse or code, over several lines if need be."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from rdes.errors import InputError
from rdes.examples import Pool
from rdes.kinds.base import TEMPLATE_TOKENS, Reading
from rdes.kinds.metrics import Metric, are_json, is_json_structure
from rdes.llm import LikelihoodRequest, Reply, WriteRequest
from rdes.llm.label_parsing import after_reasoning
from rdes.prompts.layouts import Markers, Templates
from rdes.prompts.prompt import Layout, Prompt, Shot
from rdes.prompts.text import escape_control_tokens, estimate_tokens, fits, keep_ends, restore_control_tokens
from rdes.settings import Settings

FEWEST_TOKENS = 32
LONGEST_OUTPUTS = 50
"""The limit on a reply is set by this many of the pool's outputs, those with the most characters."""
SPARE = 1.25
_FENCED = re.compile(r"```[\w+-]*\n(.*?)\n?```", re.DOTALL)


def tidy_output(output: str) -> str:
    """Without blank lines above it or whitespace after it. The first of several lines keeps its indentation."""
    output = re.sub(r"\A\s*\n", "", output.replace("\r\n", "\n").rstrip())
    return output if "\n" in output else output.lstrip()


class Generation:
    """Shows whole outputs, since half of one would teach the LLM to stop halfway."""

    def __init__(self, pool: Pool, settings: Settings, context_length: int, metric: Metric) -> None:
        self.pool, self.settings, self.metric = pool, settings, metric
        self.multiline = any("\n" in output for output in pool.labels)
        self.layout = self._layout()
        self.max_tokens = settings.max_output_tokens or min(self._longest_output(), context_length // 2)
        self.room = context_length - TEMPLATE_TOKENS - self.max_tokens
        """Tokens for the whole prompt."""
        self.frame_tokens = estimate_tokens(self.request(Prompt(self.layout, settings.instruction, (), "")).text)
        if self.room - self.frame_tokens < FEWEST_TOKENS:
            raise InputError(
                f"The instruction and an output of {self.max_tokens} tokens nearly fill the LLM's context of "
                f"{context_length} tokens. Raise context_length, shorten the instruction, or lower max_output_tokens."
            )
        self._tokens_of_row: dict[int, int] = {}
        room = self.room_for_demonstrations("")
        if not any(self.shot_tokens(row) < room for row in range(len(pool))):
            raise InputError(
                f"No example fits in the {max(room, 0)} tokens that a prompt has for demonstrations. "
                "Raise max_prompt_tokens or context_length."
            )

    def _layout(self) -> Layout:
        if self.settings.template is None and self.settings.example_template is None:
            return self._markers()
        layout = Templates.of(self.settings.template, self.settings.example_template)
        if any(layout.next_example in output for output in self.pool.labels):
            raise InputError(
                "An output holds the text that ends an example, so the end of a reply could not be told. "
                'Start example_template with a marker that no output has, as in "Question: {input}".'
            )
        return layout

    def _markers(self) -> Markers:
        """No line of an output starts with one, or the reply would seem to end there."""
        if not self.multiline:
            return Markers("Input:", "Output:")
        lines = [line for output in self.pool.labels for line in output.split("\n")]
        choices = ((f"{prefix}Input:", f"{prefix}Output:") for prefix in ("", "### ", ">>> "))
        unused = (markers for markers in choices if not any(line.startswith(markers) for line in lines))
        return Markers(*next(unused, ("Input:", "Output:")), gap="\n")

    def _longest_output(self) -> int:
        """With some to spare. It is rounded up, so that most changes of the pool leave the cached replies in use."""
        longest = max(map(estimate_tokens, sorted(self.pool.labels, key=len)[-LONGEST_OUTPUTS:]))
        return (int(SPARE * longest) // 32 + 2) * 32

    @cached_property
    def expects_json(self) -> bool:
        return are_json(self.pool.labels)

    @cached_property
    def _has_fences(self) -> bool:
        return any("```" in output for output in self.pool.labels)

    @cached_property
    def _has_escapes(self) -> bool:
        """HTML's <s> and the <| of some code are shown escaped, and so the LLM writes them that way."""
        return any(escape_control_tokens(output) != output for output in self.pool.labels)

    @cached_property
    def _repeated_cue(self) -> re.Pattern[str] | None:
        """A chat model gets a user's template as one turn, and often opens its own with the template's last words."""
        if not isinstance(self.layout, Templates) or not self.layout.cue:
            return None
        repeated = re.compile(rf"\A\s*{re.escape(self.layout.cue)}(?:(?<!\w) ?|(?=\n))")
        return None if any(map(repeated.match, self.pool.labels)) else repeated

    @property
    def stop(self) -> str:
        """An output of one line ends with that line, unless the layout has a closing mark of its own."""
        ends_with_line = not self.multiline and self.layout.next_example.startswith("\n")
        return "\n" if ends_with_line and "\n" not in self.layout.gap else self.layout.next_example

    def _shot(self, row: int) -> Shot:
        example = self.pool[row]
        text = keep_ends(escape_control_tokens(example.input), self.settings.max_text_tokens)
        return Shot(text, escape_control_tokens(example.output))

    def shot_tokens(self, row: int) -> int:
        """What a row of the pool adds to a prompt."""
        if row not in self._tokens_of_row:
            self._tokens_of_row[row] = estimate_tokens(self.layout.example(self._shot(row)))
        return self._tokens_of_row[row]

    def room_for_demonstrations(self, text: str) -> int:
        """Tokens that are left beside this input, within the context and `max_prompt_tokens`."""
        limit = min(self.room, self.settings.max_prompt_tokens or self.room)
        return limit - self.frame_tokens - estimate_tokens(self._input(text))

    def _input(self, text: str) -> str:
        """An output may need any part of its input, so demonstrations go before the input is cut."""
        return keep_ends(escape_control_tokens(text), self.room - self.frame_tokens)

    def prompt(self, text: str, rows: Sequence[int]) -> Prompt:
        kept: list[int] = []
        room = self.room_for_demonstrations(text)
        for row in map(int, reversed(rows)):
            if self.shot_tokens(row) <= room:
                kept.insert(0, row)
                room -= self.shot_tokens(row)
        long_examples = (not fits(self.pool.inputs[row], self.settings.max_text_tokens) for row in kept)
        return Prompt(
            self.layout,
            self.settings.instruction,
            tuple(map(self._shot, kept)),
            self._input(text),
            rows=tuple(kept),
            dropped=len(rows) - len(kept),
            cut=any(long_examples) or not fits(text, self.room - self.frame_tokens),
        )

    def request(self, prompt: Prompt) -> WriteRequest:
        return WriteRequest(*prompt.plain(), self.max_tokens, (self.stop,), messages=prompt.chat())

    def likelihood_request(self, prompt: Prompt, output: str) -> LikelihoodRequest:
        request = LikelihoodRequest(**vars(self.request(prompt)))
        return replace(request, output=self.layout.gap + escape_control_tokens(output))

    def read(self, prompt: Prompt, reply: Reply) -> Reading:
        """A reply that is empty or cut short is invalid, and so is one that is not JSON where every example is."""
        if reply.error:
            return Reading(None, error=reply.error)
        text = reply.text.encode(errors="replace").decode()  # a server may cut a surrogate pair, which no file holds
        output = self._output_in(text)
        ended = not reply.cut or self.layout.next_example in text
        valid = output and ended and (not self.expects_json or is_json_structure(output))
        return Reading(output if valid else None, reply=text)

    def _output_in(self, reply: str) -> str:
        """Chat models wrap an output in reasoning, a code fence or the template's cue, which no output had."""
        if "think>" in reply:
            reply = after_reasoning(reply)
        if not self._has_fences and (fenced := _FENCED.search(reply)):
            reply = fenced[1]
        if self._repeated_cue:
            reply = self._repeated_cue.sub("", reply)
        if self.layout.gap == " ":
            reply = reply.removeprefix(" ")
        output = tidy_output(reply.partition(self.layout.next_example)[0])
        return restore_control_tokens(output) if self._has_escapes else output

    def score(self, predicted: str, true: str) -> float:
        return self.metric(predicted, true)
