"""Reading the front of gates' lines."""

from collections.abc import Mapping, Sequence
from itertools import starmap

import msgspec

from queuety_async.storage.jobs import Head
from queuety_async.storage.records import Gate
from queuety_sqlite.records import Records, columns
from queuety_sqlite.session import json_list

# The recursion hops through the index from each of a gate's queues to the next.
_LINES = """
with recursive lines (at_gate, of_queue) as (
    select value, (select min(queue) from queuety_jobs where gate = value) from json_each(?)
    union all
    select at_gate, (select min(queue) from queuety_jobs where gate = at_gate and queue > of_queue)
    from lines where of_queue is not null
)
select at_gate, of_queue from lines where of_queue is not null"""

_HEAD = f"select {columns(Head)}"
_IN_LINE = "from queuety_jobs indexed by queuety_jobs_in_line where gate = ?1 and queue = ?2"
_FIRST = f"{_HEAD} {_IN_LINE} order by priority desc, fair_key desc, id limit ?3"
_PROMOTED = f"""
{_HEAD} from queuety_jobs indexed by queuety_jobs_promoted where gate = ? and queue = ?
    and fair_key is not null and stage = 'ready' and promoted_at > due_at limit ?"""
_NEXT_PRIORITY = f"select priority {_IN_LINE} and priority < ?3 order by priority desc limit 1"
_UNKEYED = f"{_HEAD} {_IN_LINE} and priority = ?3 and fair_key is null order by id limit ?4"
_PARKED = f"{_IN_LINE} and priority = ?3 and stage = 'parked'"
_KEY_BELOW = f"select fair_key {_PARKED} and fair_key < ?4 order by fair_key desc limit 1"
_TOP_KEY = f"select fair_key {_PARKED} and fair_key > '' order by fair_key desc limit 1"
_OF_KEY = f"{_HEAD} {_PARKED} and fair_key = ?4 order by id limit ?5"


class Lines(Records):
    async def heads(self, depths: Mapping[str, int]) -> list[Head]:
        heads: list[Head] = []
        for gate, queue in await self.session.fetch(_LINES, json_list(list(depths))):
            heads += starmap(Head, await self.session.fetch(_FIRST, gate, queue, depths[gate]))
        return heads

    async def heads_in_turns(self, gates: Sequence[Gate], depths: Mapping[str, int]) -> list[Head]:
        fetch, rows = self.session.fetch, []
        last_keys = {gate.name: msgspec.json.decode(gate.last_keys or "{}") for gate in gates}
        for gate, queue in await fetch(_LINES, json_list(list(last_keys))):
            depth, priority = depths[gate], 2**15
            rows += [*await fetch(_PROMOTED, gate, queue, depth)]
            while lower := await fetch(_NEXT_PRIORITY, gate, queue, priority):
                line = gate, queue, (priority := lower[0][0])
                rows += await fetch(_UNKEYED, *line, depth)
                keys = await self._round(line, last_keys[gate].get(str(priority), ""), depth)
                for key in keys:
                    rows += await fetch(_OF_KEY, *line, key, depth // len(keys) + 1)
        return list(starmap(Head, rows))

    async def _round(self, line: tuple[str, str, int], key: str, most: int) -> list[str]:
        fetch, keys = self.session.fetch, list[str]()
        while len(keys) < most:
            found = await fetch(_KEY_BELOW, *line, key) or await fetch(_TOP_KEY, *line)
            if not found or [key := found[0][0]] == keys[:1]:
                break
            keys.append(key)
        return keys
