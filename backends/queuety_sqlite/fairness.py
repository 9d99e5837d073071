"""Choosing the jobs of a queue that has fair keys: one from each key in turn."""

from itertools import zip_longest

import msgspec

from queuety_async.storage.jobs import Claim
from queuety_sqlite.session import Session, json_list

_CLAIMABLE = """stage = 'ready' and queue = ?1 and priority = ?2 and worker_id is null
    and crashes <= ?3 and handler not in (select value from json_each(?4))"""
_KEYED = f"""from queuety_jobs indexed by queuety_jobs_fair
    where fair_key is not null and {_CLAIMABLE}"""
_UNKEYED = (
    f"from queuety_jobs indexed by queuety_jobs_ready where fair_key is null and {_CLAIMABLE}"
)

# Keys come from the greatest down to '', which stands for none, until one comes again.
_NEXT = f"""coalesce(iif(
    name = '',
    (select fair_key {_KEYED} order by fair_key desc limit 1),
    (select fair_key {_KEYED} and fair_key < name order by fair_key desc limit 1)
), '')"""
_ROUND = f"""
with recursive last (name) as (
    select coalesce((select last_key from queuety_rounds where queue = ?1 and priority = ?2), '')
), round (name) as (select {_NEXT} from last union select {_NEXT} from round limit ?5 + 1)
select name from round"""

_SHARES = f"""
select sought.key, iif(
    sought.key = '',
    (select json_group_array(id) from (
        select id {_UNKEYED} and id > sought.value order by id limit ?6
    )),
    (select json_group_array(id) from (
        select id {_KEYED} and fair_key = sought.key and id > sought.value order by id limit ?6
    ))
) from json_each(?5) as sought"""


async def ids_in_turns(session: Session, claim: Claim, queue: str, wanted: int) -> list[int]:
    picked: list[int] = []
    for priority in (3, 2, 1, 0):
        if len(picked) >= wanted:
            break
        place = queue, priority, claim.max_crashes, json_list(claim.avoid)
        from_ids = {key: 0 for (key,) in await session.fetch(_ROUND, *place, wanted - len(picked))}
        while from_ids and (room := wanted - len(picked)) > 0:
            share = max(room // len(from_ids), 1)
            rows = await session.fetch(_SHARES, *place, json_list(from_ids), share)
            shares = {key: msgspec.json.decode(ids) for key, ids in rows}
            picked += filter(None, (id for ids in zip_longest(*shares.values()) for id in ids))
            from_ids = {key: ids[-1] for key, ids in shares.items() if len(ids) == share}
    return picked[:wanted]
