"""Base classes for settings and for what is stored."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from ..errors import InputError


class NewerFormatError(Exception):
    """Not a ValueError, so that pydantic does not list it among a newer file's unknown keys."""


class Record(BaseModel):
    """Validated when built, and never changed afterwards."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **fields: object) -> Self:
        return self.model_validate({**dict(self), **fields})


class Stored(Record):
    """A record that outlives the release that wrote it.

    A subclass's default `format` is the one that it writes, and rises whenever its keys change. A key that an older
    file lacks takes its default, which must therefore be the safe reading.
    """

    format: int = 1

    @field_validator("format")
    @classmethod
    def _migrated(cls, stored: int) -> int:
        newest = cls.model_fields["format"].default
        if stored > newest:
            raise NewerFormatError(f"format {stored} is newer than this release reads ({newest})")
        return newest

    @classmethod
    def parse(cls, text: str | bytes, origin: Path) -> Self:
        try:
            stored = json.loads(text)
            return cls.model_validate(stored | {"format": stored["format"]})  # which must be stated
        except NewerFormatError as error:
            raise InputError(f"{origin}: {error}; upgrade cofida-mobile") from None
        except ValidationError as error:
            raise InputError(f"{origin}: its contents are invalid: {explain(error)}") from None
        except ValueError, KeyError, TypeError, RecursionError:
            raise InputError(f"{origin}: damaged, or not a file of this kind") from None


def explain(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ") for problem in error.errors()[:10]
    )
