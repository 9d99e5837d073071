import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from queuety_async import InvalidJob, Job
from queuety_async.definitions.payloads import Fields, dump_dict


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@dataclass(frozen=True)
class Point:
    x: int
    y: float = 0


@dataclass(frozen=True)
class Point3(Point):
    z: int = 0


class Address(pydantic.BaseModel):
    post_code: str = pydantic.Field(alias="postCode")
    since: date | None = None


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


@dataclass
class Parcel:
    to: Address | None
    label: Path | None
    stops: list[Point]


@dataclass
class Tree:
    children: list[Tree]


@dataclass
class Attachment:
    source: Path | Address | int
    preview: Attachment | None = None


class Pair(NamedTuple):
    left: int
    right: Colour


class Filter(TypedDict):
    since: date


HOME = Address(postCode="N1", since=date(2020, 1, 2))
CARRIED = [
    (str, "nul \0, emoji \U0001f600, quote ' and \\u0000"),
    (int, -(10**40)),
    (float, 1e-320),
    (bool, True),
    (Colour, Colour.BLUE),
    (Level, Level.HIGH),
    (datetime, datetime(2030, 1, 2, 3, 4, 5, 6, UTC)),
    (datetime, datetime(2030, 1, 2, 3, 4, 5)),
    (datetime, datetime(2030, 7, 1, tzinfo=ZoneInfo("Europe/London"))),
    (date, date(2030, 1, 2)),
    (time, time(3, 4)),
    (timedelta, timedelta(days=-1, microseconds=1)),
    (UUID, UUID(int=7)),
    (Decimal, Decimal("0.10000000000000000000000000001")),
    (Path, Path("a b/c.txt")),
    (bytes, bytes(range(256))),
    (set[int], {3, 1}),
    (set[Colour], {Colour.RED, Colour.BLUE}),
    (frozenset[Point], frozenset({Point(1), Point(2)})),
    (set[int | str], {1, "a"}),
    (tuple[int, str], (1, "a")),
    (tuple[Path, ...], (Path("a"), Path("b"))),
    (dict[int, Colour], {2: Colour.RED, 1: Colour.BLUE}),
    (dict[UUID, Decimal], {UUID(int=1): Decimal("1.50")}),
    (dict[Colour, int], {Colour.RED: 1, Colour.BLUE: 2}),
    (dict[Path, int], {Path("a"): 1}),
    (dict[str, Any], {"a": [1, None, {"b": 2.5}]}),
    (Mapping[str, Sequence[int]], {"a": [1]}),
    (Point, Point(1, 2.5)),
    (Tree, Tree([Tree([])])),
    (Pair, Pair(1, Colour.RED)),
    (Filter, {"since": date(2030, 1, 2)}),
    (Address, HOME),
    (list[Address], [HOME]),
    (Parcel, Parcel(HOME, Path("x"), [Point(1)])),
    (Parcel, Parcel(None, None, [])),
    (list[Attachment], [Attachment(HOME, Attachment(Path("a"))), Attachment(1)]),
    (Address | None, None),
    (Address | int, HOME),
    (Path | list[Path] | None, [Path("a")]),
    (int | str | list[int] | Point, Point(1)),
    (datetime | int | None, datetime(2030, 1, 1, tzinfo=UTC)),
    (datetime | str, "a"),
    (Point | Tree, Point(1)),
    (Literal["a", "b"], "b"),
    (Annotated[int, "note"], 1),
    (NewType("UserId", int), 1),
]
REFUSED = [
    (int, "1"),
    (int, True),
    (int, 1.5),
    (str, None),
    (str, "lone \ud800"),
    (float, float("nan")),
    (float | None, float("inf")),
    (Decimal, Decimal("sNaN")),
    (Decimal, 0.1),
    (date, datetime(2030, 1, 2)),
    (Colour, "red"),
    (list[int], (1, 2)),
    (Point, Point3(1, 2, 3)),
    (Point, {"x": 1, "y": 2}),
    (Login, Login(password="masked when dumped")),
    (Any, (1, 2)),
    (Any, {1: 2}),
    (Any, datetime(2030, 1, 2)),
    (Any, object()),
    (Path | str, "a"),
    (datetime | str, "2030-01-02T00:00:00"),
    (complex, 1j),
]


@cache
def carrying(annotation):
    cls = make_dataclass("Carrier", [("cargo", annotation)])
    return cls, Fields(cls)


def send(annotation, value):
    """What a worker would see, and the payload's fingerprint."""
    cls, fields = carrying(annotation)
    encoded, fingerprint = fields.dump("carrier", cls(value))
    return fields.load(encoded).cargo, fingerprint


@pytest.mark.parametrize(("annotation", "value"), CARRIED, ids=map(str, range(len(CARRIED))))
def test_a_field_comes_back_as_its_annotated_type(annotation, value):
    arrived, _ = send(annotation, value)
    assert arrived == value
    assert type(arrived) is type(value)


@pytest.mark.parametrize(("annotation", "value"), REFUSED, ids=map(str, range(len(REFUSED))))
def test_a_field_that_would_change_is_refused_by_name(annotation, value):
    with pytest.raises(InvalidJob, match=r"Carrier\.cargo"):
        send(annotation, value)


async def test_every_type_survives_the_database(app):
    arrived = []

    async def handle(self):
        arrived.extend(vars(self).values())

    shape = [(f"field{n}", annotation) for n, (annotation, _) in enumerate(CARRIED)]
    everything = make_dataclass("Everything", shape, bases=(Job,), namespace={"handle": handle})
    await everything.dispatch(*(value for _, value in CARRIED))
    await app.flush()
    assert arrived == [value for _, value in CARRIED]


@pytest.mark.parametrize("fold", [0, 1])
def test_a_local_time_in_the_repeated_hour_arrives_as_the_same_instant(fold):
    moment = datetime(2030, 10, 27, 1, 30, tzinfo=ZoneInfo("Europe/London"), fold=fold)
    arrived, _ = send(dict[str, list[datetime]], {"at": [moment]})
    assert arrived["at"][0].isoformat() == moment.isoformat()


def test_equal_payloads_have_one_fingerprint_whatever_the_order_of_keys_and_sets():
    kind = dict[int, set[Point]]
    points = [Point(n) for n in range(50)]
    _, first = send(kind, {1: set(points), 2: set()})
    assert send(kind, {2: set(), 1: set(reversed(points))})[1] == first
    assert send(kind, {2: set(points), 1: set()})[1] != first


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.sampled_from('a"\\\0é\ud800\U0001f600'), max_size=3),
    st.binary(max_size=3),
    st.decimals().filter(lambda number: not number.is_snan()),
    st.uuids(),
    st.dates(),
    st.datetimes(timezones=st.none() | st.just(UTC)),
    st.timedeltas(),
    st.sampled_from([*Colour, *Level, Path("a"), Point(1), Point3(1), Pair(1, Colour.RED)]),
)
VALUES = st.recursive(
    SCALARS | st.sets(SCALARS, max_size=3) | st.sampled_from([value for _, value in CARRIED]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from("ab") | SCALARS, inner, max_size=3)
    ),
    max_leaves=4,
)
seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@settings(seeded, max_examples=150)
@given(VALUES)
def test_under_any_annotation_any_value_arrives_equal_or_is_refused(value):
    for annotation in {Any, *(annotation for annotation, _ in CARRIED)}:
        try:
            arrived, _ = send(annotation, value)
        except InvalidJob as refusal:
            assert "cargo" in str(refusal)
        else:
            assert arrived == value


@seeded
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text("a\0é\\"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("ab\0"), inner),
        max_leaves=8,
    )
)
def test_plain_json_is_never_refused_and_has_one_fingerprint_in_both_styles(value):
    assert send(Any, value) == (value, dump_dict("carrier", {"cargo": value})[1])


@pytest.mark.parametrize("value", [(1,), {1}, b"", UUID(int=1), float("nan"), {1: 2}, Point(1)])
def test_a_handler_s_payload_is_plain_json_only(value):
    with pytest.raises(InvalidJob, match=r"payload\.odd"):
        dump_dict("handler", {"fine": 1, "odd": value})


@pytest.mark.parametrize("payload", [[1], "text", {1: 2}])
def test_a_handler_s_payload_is_a_dict_with_string_keys(payload):
    with pytest.raises(InvalidJob, match=r"must be a (dict|string)"):
        dump_dict("handler", payload)


@dataclass
class Evolved:
    to: str
    note: str | None
    cc: list[str] = field(default_factory=list)
    urgent: bool = False


def test_a_stored_payload_may_lack_optional_fields():
    assert Fields(Evolved).load('{"to": "a"}') == Evolved("a", None)


def test_a_stored_payload_that_no_longer_fits_names_the_field():
    with pytest.raises(InvalidJob, match="`to`"):
        Fields(Evolved).load("{}")


def test_an_initialiser_that_would_change_a_value_a_second_time_is_refused():
    class Charge:
        def __init__(self, amount: int):
            self.amount = amount * 100

    @dataclass
    class Greet:
        name: str

        def __post_init__(self):
            self.name = self.name.strip()

    with pytest.raises(InvalidJob, match=r"Charge\.amount .* 500 would become 50000"):
        Fields(Charge).dump("charge", Charge(5))
    assert Fields(Greet).dump("greet", Greet(" a "))[0] == b'{"name":"a"}'


def test_a_field_outside_the_initialiser_must_not_carry_data():
    @dataclass
    class Report:
        title: str = field(init=False, default="")
        cache: object = field(init=False, compare=False, default_factory=object)

    report = Report()
    assert Fields(Report).dump("report", report)[0] == b"{}"
    report.title = "would be lost"
    with pytest.raises(InvalidJob, match=r"Report\.title has init=False"):
        Fields(Report).dump("report", report)


def test_only_the_payload_s_annotations_need_to_resolve():
    @dataclass
    class Paint:
        class Finish(enum.Enum):
            MATT = "matt"

        colour: Colour
        finish: Finish
        date: date | None = None
        client: ClassVar[OnlyForTypeCheckers]  # noqa: F821

    stored = '{"colour": "red", "finish": "matt", "date": "2030-01-02"}'
    assert Fields(Paint).load(stored) == Paint(Colour.RED, Paint.Finish.MATT, date(2030, 1, 2))
    with pytest.raises(InvalidJob, match="does not import"):
        carrying("OnlyForTypeCheckers")


def test_a_handler_s_payload_may_be_any_mapping():
    assert dump_dict("handler", MappingProxyType({"a": 1})) == dump_dict("handler", {"a": 1})
