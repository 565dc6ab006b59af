"""RDES's own layout of a prompt, and one made from a user's templates."""

import re
from dataclasses import dataclass

from rdes.errors import InputError
from rdes.llm import Message
from rdes.prompts.prompt import PlainText, Prompt, Shot

DEFAULT_EXAMPLE = "Input: {input}\nOutput: {output}"


@dataclass(frozen=True)
class Markers:
    """Each input and each output starts a line, after its marker. In a chat, each demonstration is a pair of turns."""

    input_marker: str
    output_marker: str
    gap: str = " "

    @property
    def next_example(self) -> str:
        return f"\n{self.input_marker}"

    def _defused(self, text: str) -> str:
        """Indent a line that starts with a marker, so that no text can forge a demonstration."""
        for marker in (self.input_marker, self.output_marker):
            text = text.replace(f"\n{marker}", f"\n {marker}")
        return text

    def _asking(self, text: str, notes: tuple[str, ...]) -> str:
        return "\n".join([f"{self.input_marker} {self._defused(text)}", *notes])

    def example(self, shot: Shot) -> str:
        return f"{self._asking(shot.input, shot.notes)}\n{self.output_marker}{self._defused(self.gap + shot.output)}\n"

    def plain(self, prompt: Prompt) -> PlainText:
        examples = "".join(map(self.example, prompt.shots))
        body = prompt.preamble + examples + self._asking(prompt.input, prompt.notes)
        return PlainText(prompt.instruction, body, self.output_marker)

    def chat(self, prompt: Prompt) -> tuple[Message, ...]:
        system = f"{prompt.instruction}\n{prompt.preamble}{prompt.chat_preamble}".strip()
        messages = [Message("system", system)] if system else []
        for shot in prompt.shots:
            messages.append(Message("user", shot.input))
            messages.append(Message("assistant", "\n".join([*shot.notes, shot.output])))
        return (*messages, Message("user", "\n".join([prompt.input, *prompt.notes])))


def _fill(template: str, **values: str) -> str:
    """In one pass, so that a placeholder inside a value stays text. Any other braces are kept as they are."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)


@dataclass(frozen=True)
class Templates:
    """A user's own wording. A chat model gets it unchanged, as one turn."""

    whole: str
    """Has {demonstrations} and {input}, and ends where the output begins. It may have {instruction}."""
    one_example: str
    """Has {input}, then {output}."""

    @classmethod
    def of(cls, template: str | None, example_template: str | None) -> Templates:
        """Where only one of the two is given, the other follows it."""
        if example_template is None:
            _, _, ending = (template or "").rpartition("{demonstrations}")
            before_input, has_input, after_input = ending.rstrip(" ").rpartition("{input}")
            opening, gap = before_input.rpartition("\n\n")[2], "" if after_input.endswith("\n") else " "
            example_template = f"{opening}{{input}}{after_input}{gap}{{output}}" if has_input else DEFAULT_EXAMPLE
        before_output, has_output, _ = example_template.partition("{output}")
        if not has_output or "{input}" not in before_output:
            raise InputError('example_template needs {input} and then {output}, as in "Q: {input}\\nA: {output}".')
        if template is None:
            template = f"{{instruction}}\n\n{{demonstrations}}\n\n{before_output}"
        if "{demonstrations}" not in template or "{input}" not in template or "{output}" in template:
            raise InputError(
                "template needs {demonstrations} and {input}, and ends where the output begins, as in "
                '"Write SQL.\\n\\n{demonstrations}\\n\\nQ: {input}\\nA:".'
            )
        return cls(template.rstrip(" "), example_template.strip("\n"))

    @property
    def gap(self) -> str:
        """A space or line break that the examples have before their output and the whole template lacks."""
        before_output = self.one_example.partition("{output}")[0]
        return "" if self.whole[-1].isspace() else before_output[len(before_output.rstrip()) :]

    @property
    def next_example(self) -> str:
        closing = self.one_example.partition("{output}")[2].rstrip()
        return closing or "\n\n" + self.one_example.partition("{input}")[0].rstrip()

    @property
    def cue(self) -> str:
        """The tag or the words that the template ends with, such as "<sql>" or "SQL:"; empty if there are none."""
        last_line = re.split(r"\{\w+\}|\n|(?=<\w[^<>\n]*>$)", self.whole.rstrip())[-1].strip()
        return last_line if any(map(str.isalpha, last_line)) else ""

    def example(self, shot: Shot) -> str:
        return _fill(self.one_example, input="\n".join([shot.input, *shot.notes]), output=shot.output) + "\n\n"

    def _text(self, prompt: Prompt) -> str:
        demonstrations = "".join(map(self.example, prompt.shots)).removesuffix("\n\n")
        text = "\n".join([prompt.input, *prompt.notes])
        return _fill(self.whole, instruction=prompt.instruction, demonstrations=demonstrations, input=text)

    def plain(self, prompt: Prompt) -> PlainText:
        """The paragraphs before the first placeholder for data are the same in every prompt."""
        fixed = _fill(re.split(r"\{(?:demonstrations|input)\}", self.whole)[0], instruction=prompt.instruction)
        opening, text = fixed.rpartition("\n\n")[0], self._text(prompt)
        return PlainText(opening, text.removeprefix(f"{opening}\n\n") if opening else text, "")

    def chat(self, prompt: Prompt) -> tuple[Message, ...]:
        return (Message("user", self._text(prompt)),)
