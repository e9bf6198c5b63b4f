"""The base of every wire structure, and the field types that they share.

A field at its default is left out of the encoding, so a later version can add one without changing older bytes.
"""

from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict, ValidationError

from . import cbor
from .cbor import LEAVES
from .errors import Malformed
from .keys import check_key
from .limits import MAX_NAME
from .values import DIGEST_BYTES, MAX_INT, number

_Item = TypeVar("_Item")

NAME_PATTERN = r"[^/\x00-\x1f\x7f-\x9f]+"

Many: TypeAlias = Annotated[tuple[_Item, ...], Strict(False)]  # CBOR arrays decode as lists
Digest: TypeAlias = Annotated[bytes, Field(min_length=DIGEST_BYTES, max_length=DIGEST_BYTES)]
Salt: TypeAlias = Annotated[bytes, Field(min_length=16, max_length=16)]
Key: TypeAlias = Annotated[str, AfterValidator(check_key)]
Count: TypeAlias = Annotated[int, Field(ge=0, le=MAX_INT)]
Millis: TypeAlias = Count  # since the Unix epoch, or a duration
Exact: TypeAlias = Annotated[int | Decimal, AfterValidator(number)]
Amount: TypeAlias = Annotated[Exact, Field(ge=0)]
Name: TypeAlias = Annotated[str, Field(max_length=MAX_NAME, pattern=f"^{NAME_PATTERN}$")]
AgentId: TypeAlias = Annotated[str, Field(pattern=f"^{NAME_PATTERN}(/{NAME_PATTERN})*$")]


class Model(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)

    def to_bytes(self) -> bytes:
        return cbor.encode_ordered(self.to_map())

    def to_map(self) -> dict[str, Any]:
        """The fields as they are written."""
        fields, written = self.__dict__, {}
        for name, default, can_equal in _layout(type(self), *self.__pydantic_fields_set__):
            value = fields[name]
            if value is not default and not (can_equal and type(value) is type(default) and value == default):
                written[name] = value if type(value) in LEAVES else cbor.ordered(value)
        return written

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls.checked(cbor.decode(data))

    @classmethod
    def checked(cls, fields: Any) -> Self:
        """Build the model from untrusted fields, or raise `Malformed` naming the first bad one."""
        try:
            model: Self = cls.__pydantic_validator__.validate_python(fields)
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False)[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), Malformed):
                raise cause from None
            where = ".".join(str(part) for part in (cls.__name__.lower(), *first["loc"]))
            raise Malformed(f"{where}: {first['msg']}") from None
        return model


@lru_cache(maxsize=1024)
def _layout(kind: type[Model], *given: str) -> tuple[tuple[str, object, bool], ...]:
    """The given fields in the order of their encoding, each with its default, and whether another can equal that."""
    fields = ((name, kind.model_fields[name]) for name in cbor.key_order(given))
    return tuple((name, it.default, not it.is_required() and it.default is not None) for name, it in fields)
