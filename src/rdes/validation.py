"""The base class of all settings: frozen, checked once, and strict about names."""

from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from rdes.errors import InputError


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False)
    page: ClassVar[str] = "docs/settings.md"

    @classmethod
    def parse(cls, values: Any) -> Self:
        """Validate `values`, and turn a failure into one line that names the setting."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                raise InputError(f'There is no setting "{name}". Check its spelling in {cls.page}.') from None
            reason = first["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f'Bad setting "{name}": {reason}.' if name else f"{reason}.") from None
