"""Records that plain JSON cannot tell apart, or would lose something of."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import numpy
import pydantic
from pydantic import AliasChoices, AliasPath, BaseModel, Field

T = TypeVar("T")


@dataclass
class Paid:
    order: int


@dataclass
class Refunded:
    order: int


@dataclass
class Declined:
    order: int
    reason: str


class PaidModel(BaseModel):
    order: int


class RefundedModel(BaseModel):
    order: int


class DeclinedModel(BaseModel):
    order: int
    reason: str


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


class Patches(BaseModel):
    patches: list[Patch]
    dry_run: bool = False


class Receipt(BaseModel):
    outcome: PaidModel | RefundedModel


class Credentials(BaseModel):
    user: str
    token: pydantic.SecretStr


class Aliased(BaseModel):
    read_as: int = Field(validation_alias="readAs")
    written_as: int = Field(serialization_alias="writtenAs")
    either: int = Field(validation_alias=AliasChoices("a", "b"))
    nested: int = Field(validation_alias=AliasPath("outer", 0))


class Meeting(BaseModel):
    at: datetime


class Open(BaseModel, extra="allow"):
    known: int


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Home(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")


class Numbers(pydantic.RootModel[list[int]]):
    pass


@dataclass
class Page[T]:
    items: list[T]


class Span(NamedTuple):
    start: int
    end: int


class Size(NamedTuple):
    width: int
    height: int


class Query(TypedDict):
    text: str


class Kind(Enum):
    CAT = "cat"


@dataclass
class Marked:
    kind: Literal[Kind.CAT]


class Sparse(TypedDict):
    text: str
    limit: NotRequired[int]


class Lowered(BaseModel):
    pet: Cat | Dog | pydantic.HttpUrl

    @pydantic.field_validator("pet", mode="before")
    @classmethod
    def lower(cls, pet):
        return pet if isinstance(pet, str) else {key.lower(): value for key, value in pet.items()}


class Options(msgspec.Struct):
    tenant: str


REPEATED_HOUR = datetime(2030, 10, 27, 1, 30, tzinfo=ZoneInfo("Europe/London"), fold=1)

# Each arrives equal and with its class.
ARRIVING = [
    (Paid | Declined, Declined(7, "x")),
    (Paid | Refunded, Paid(7)),
    (Paid | Refunded, Refunded(7)),
    (Paid | Refunded | None, None),
    (PaidModel | DeclinedModel, DeclinedModel(order=7, reason="x")),
    (PaidModel | RefundedModel, RefundedModel(order=7)),
    (Paid | PaidModel, PaidModel(order=7)),
    (Paid | dict[str, int], Paid(7)),
    (Paid | dict[str, int], {"order": 7}),
    (Marked, Marked(Kind.CAT)),
    (tuple[Sparse, PaidModel], ({"text": "a"}, PaidModel(order=1))),
    (Lowered, Lowered(pet={"KIND": "dog"})),
    (Lowered, Lowered(pet="https://example.com")),
    (Options | None, Options("acme")),
    (Paid | Query, {"text": "a"}),
    (Span | Size, Size(1, 2)),
    (list[Paid | Refunded], [Refunded(1), Paid(2)]),
    (dict[str, PaidModel | RefundedModel], {"a": RefundedModel(order=1)}),
    (Receipt, Receipt(outcome=RefundedModel(order=7))),
    (Home, Home(pet=Dog())),
    (Page[Paid | Refunded], Page([Refunded(1)])),
    (Numbers | Paid, Numbers([1])),
    (Patch, Patch(name="n")),
    (Patches, Patches(patches=[Patch(email=None), Patch()])),
    (Aliased, Aliased(readAs=1, written_as=2, b=3, outer=[4])),
    (Open, Open(known=1, more=2)),
]

# For each, the words of its refusal.
REFUSED = [
    (Credentials, Credentials(user="ada", token="hunter2"), r"\.token .*SecretStr is masked"),
    (Paid, Refunded(7), "a Refunded would become a Paid"),
    (Paid | Declined, Refunded(7), "a Refunded would become a Paid"),
    (Any, Paid(7), "a Paid would become a dict"),
    (list[float], [1.0, float("nan")], r"\[1\] .*nan"),
    (dict[str, Any], {"at": (1, 2)}, r"\.at .*\(1, 2\) would become \[1, 2\]"),
]

SCALARS = [(float, numpy.float64(0.1), 0.1), (int, numpy.int64(7), 7)]
