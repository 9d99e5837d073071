"""Reading the front of gates' lines."""

from collections.abc import Mapping, Sequence

from queuety_async.storage.jobs import Head
from queuety_async.storage.records import Gate
from queuety_postgres.records import Records, columns

_KEY = "coalesce(fair_key, '')"
_IN_ORDER = f"order by -priority, {_KEY} desc, id"

# The recursion hops through the index from each of a gate's queues to the next.
_LINES = """
with recursive hops (at_gate, depth, i, of_queue) as (
    select at_gate, depth, i,
        (select queue from queuety.jobs where gate = at_gate order by queue limit 1)
    from unnest($1::text[], $2::integer[]) with ordinality as asked (at_gate, depth, i)
    union all
    select at_gate, depth, i, (
        select queue from queuety.jobs where gate = at_gate and queue > of_queue
        order by queue limit 1
    ) from hops where of_queue is not null
), lines as (select * from hops where of_queue is not null)"""
_IN_LINE = "from queuety.jobs where gate = at_gate and queue = of_queue"

_HEADS = f"""{_LINES}
select head.* from lines, lateral (
    select {columns(Head)} {_IN_LINE} {_IN_ORDER} limit depth
) as head"""

_PARKED = f"{_IN_LINE} and -priority = level and stage = 'parked'"
_HEADS_IN_TURNS = f"""{_LINES}, levels as (select * from lines, generate_series(-3, 0) as level)
select head.* from lines, lateral (
    select {columns(Head)} {_IN_LINE}
        and fair_key is not null and stage = 'ready' and promoted_at > due_at
    order by promoted_at limit depth
) as head
union all
select head.* from levels, lateral (
    select {columns(Head)} {_IN_LINE} and -priority = level and {_KEY} = '' {_IN_ORDER} limit depth
) as head
union all
select head.* from levels, lateral (
    with recursive round (key, is_in_round) as (
        select coalesce(($3::text[])[i]::json ->> (-level)::text, '') collate "C", false
        union
        select coalesce(
            (select fair_key {_PARKED} and {_KEY} < key and {_KEY} > '' {_IN_ORDER} limit 1),
            (select fair_key {_PARKED} and {_KEY} > '' {_IN_ORDER} limit 1)
        ), true from round where key is not null
    )
    select key, depth / count(*) over () + 1 as share
    from (select key from round where is_in_round and key is not null limit depth) as next
) as keys, lateral (
    select {columns(Head)} {_PARKED} and {_KEY} = key {_IN_ORDER} limit share
) as head"""


class Lines(Records):
    async def heads(self, depths: Mapping[str, int]) -> list[Head]:
        rows = await self.session.fetch(_HEADS, list(depths), list(depths.values()))
        return [Head(*row) for row in rows]

    async def heads_in_turns(self, gates: Sequence[Gate], depths: Mapping[str, int]) -> list[Head]:
        arrays = zip(*((g.name, depths[g.name], g.last_keys) for g in gates), strict=True)
        return [Head(*row) for row in await self.session.fetch(_HEADS_IN_TURNS, *arrays)]
