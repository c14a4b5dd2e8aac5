"""Base classes for settings and for what is stored."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_serializer

from ..errors import InputError


class Record(BaseModel):
    """Validated when built, and never changed afterwards."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    # Fields that are newer than format 1. At their default they are not written, so what is stored stays as it was.
    optional: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _without_unused_options(self, serialise: Callable[[Any], dict]) -> dict:
        unused = {name for name in self.optional if getattr(self, name) == type(self).model_fields[name].default}
        return {name: value for name, value in serialise(self).items() if name not in unused}

    def changed(self, **fields: object) -> Self:
        return self.model_validate({**dict(self), **fields})


class Stored(Record):
    """A record that outlives the release that wrote it. A subclass's default `format` is the newest it reads."""

    format: int = 1

    @classmethod
    def parse(cls, text: str | bytes, origin: Path) -> Self:
        newest = cls.model_fields["format"].default
        try:
            stored = json.loads(text)
            if stored["format"] > newest:
                raise InputError(
                    f"{origin}: format {stored['format']} is newer than this release reads ({newest}); "
                    "upgrade cofida-mobile"
                )
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(f"{origin}: its contents are invalid: {explain(error)}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError(f"{origin}: damaged, or not a file of this kind") from None


def explain(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ") for problem in error.errors()[:10]
    )
