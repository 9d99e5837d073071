"""Annotations without quotes that name what is defined later, or only for type checkers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pytest

from queuety_async import InvalidJob, Job

if TYPE_CHECKING:
    from decimal import Decimal


@dataclass
class Prune(Job):
    tree: Tree
    after: Prune | None = None
    precision: ClassVar[Decimal | None] = None

    async def handle(self) -> Tree:
        return Tree(self.tree.branches[:1])

    async def failed(self, exception: Decimal) -> None: ...


@dataclass
class Tree:
    branches: Branches


type Branches = list[Tree]
type Nested = int | list[Nested]


async def nest(payload: Decimal) -> Nested:
    return [1, [2]]


@dataclass
class Pay(Job):
    amount: Decimal

    async def handle(self) -> None: ...


async def test_they_are_resolved_when_they_are_needed(app):
    app.register("nest", nest)
    ids = await app.batch([Prune(Tree([Tree([]), Tree([])])), {"handler": "nest"}])
    await app.flush()
    assert [await app.result(job_id) for job_id in ids] == [Tree([Tree([])]), [1, [2]]]


def test_a_field_whose_type_is_never_imported_is_refused_by_name():
    with pytest.raises(InvalidJob, match=r"does not import.*Decimal"):
        Pay.dispatch(1)
