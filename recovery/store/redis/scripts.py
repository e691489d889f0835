"""The Lua scripts through which the store reads and writes. Under one prefix they keep:

format       the format version
folder       the name of this log's folder in the archive
entries      a sorted set of entries as MessagePack, scored by position
position     the last position
ids          a hash from event id to position
call:ID      a hash of the call's `step` and `history`, and a field for each of its positions
documents    a hash
archive      JSON: what has moved to the archive
lease:NAME   present while a lock's holder shows signs of life
holder:NAME  the token of whoever took that lock last

Entries are not in a stream, because a stream only marks what is deleted, and keeps its bytes.
"""

from typing import NamedTuple

CHANGED = "RECOVERY_CHANGED"  # The error when Redis no longer holds the log that was opened.
LOCK_LOST = "RECOVERY_LOCK_LOST"  # The error when another process has taken the writer's lock.

# Arguments travel as one MessagePack string, since redis-py packs each argument in Python.
_PRELUDE = f"""
local p, folder, locks, urgent, given = unpack(cmsgpack.unpack(ARGV[1]))
if folder ~= '' and redis.call('GET', p..'folder') ~= folder then
    return redis.error_reply('{CHANGED}')
end
for name, token in pairs(locks) do
    if redis.call('GET', p..'holder:'..name) ~= token then
        return redis.error_reply('{LOCK_LOST}')
    end
end
-- A full Redis lets a script go on writing once it has begun with a deletion.
if urgent then redis.call('DEL', p..'nothing') end

local function packed_at(at) return redis.call('ZRANGEBYSCORE', p..'entries', at, at)[1] end

local function insert(id, call, body, step, history, position)
    local at, key = string.format('%d', position), p..'call:'..call
    redis.call('ZADD', p..'entries', at, cmsgpack.pack({{id, call, body, step, history, position}}))
    redis.call('HSET', p..'ids', id, at)
    if step == 0 then redis.call('HSET', key, at, '')
    else redis.call('HSET', key, at, '', 'step', step, 'history', history) end
end
"""


class Script(NamedTuple):
    """The Lua that follows the prelude, and whether it changes anything."""

    body: str
    writes: bool = False
    opens: bool = False
    """It finds out which log is there, so it runs on any."""

    @property
    def text(self) -> str:
        """It is the whole script, as Redis gets it."""
        return _PRELUDE + self.body


RECALL = Script("""
    local call_ids, ids, hold, latest = unpack(given)
    local histories, bodies = {}, {}
    for i, call in ipairs(call_ids) do
        histories[i] = redis.call('HGET', p..'call:'..call, 'history')
    end
    for i, id in ipairs(ids) do
        local at = redis.call('HGET', p..'ids', id)
        bodies[i] = at and cmsgpack.unpack(packed_at(at))[3]
    end
    return {histories, bodies, redis.call('HMGET', p..'documents', hold, latest)}
""")

PAGE = Script("""
    local after, size = unpack(given)
    local entries = redis.call('ZRANGEBYSCORE', p..'entries', '('..after, '+inf', 'LIMIT', 0, size)
    return {redis.call('GET', p..'archive'), entries}
""")

CALLS = Script("""
    local call_ids, after, through = unpack(given)
    local entries = {}
    for _, call in ipairs(call_ids) do
        for _, at in ipairs(redis.call('HKEYS', p..'call:'..call)) do
            local position = tonumber(at)
            if position and position > after and position <= through then
                entries[#entries + 1] = packed_at(at)
            end
        end
    end
    return entries
""")

_COMMAND = "return redis.call(given[1], p..given[2], unpack(ARGV, 2))"
READ = Script(_COMMAND)
WRITE = Script(_COMMAND, writes=True)

APPEND = Script(
    """
    local taken, last = {}, tonumber(redis.call('GET', p..'position') or 0)
    for _, entry in ipairs(given) do
        local id, call, body, step, history = unpack(entry)
        local reached = tonumber(redis.call('HGET', p..'call:'..call, 'step') or 0)
        if redis.call('HEXISTS', p..'ids', id) == 0 and (step == 0 or step > reached) then
            last = last + 1
            insert(id, call, body, step, history, last)
            taken[#taken + 1] = id
        end
    end
    redis.call('SET', p..'position', string.format('%d', last))
    return taken
    """,
    writes=True,
)

RESTORE = Script(
    """
    if given[1][6] <= tonumber(redis.call('GET', p..'position') or 0) then
        return redis.error_reply('something else is writing to it')
    end
    for _, entry in ipairs(given) do insert(unpack(entry)) end
    redis.call('SET', p..'position', string.format('%d', given[#given][6]))
    """,
    writes=True,
)

REMOVE = Script(
    """
    for _, at in ipairs(given) do
        local packed = packed_at(at)
        if packed then
            local id, call = unpack(cmsgpack.unpack(packed))
            local key = p..'call:'..call
            redis.call('ZREM', p..'entries', packed)
            if redis.call('HGET', p..'ids', id) == at then redis.call('HDEL', p..'ids', id) end
            redis.call('HDEL', key, at)
            if redis.call('HLEN', key) == 2 * redis.call('HEXISTS', key, 'step') then
                redis.call('DEL', key)
            end
        end
    end
    """,
    writes=True,
)

TAKE_LOCK = Script(
    """
    local name, token, seconds = unpack(given)
    if not redis.call('SET', p..'lease:'..name, '', 'NX', 'EX', seconds) then return false end
    return redis.call('SET', p..'holder:'..name, token)
    """,
    writes=True,
)

KEEP_LOCK = Script(
    """
    local name, token, seconds = unpack(given)
    if redis.call('GET', p..'holder:'..name) ~= token then return end
    if seconds == 0 then redis.call('DEL', p..'lease:'..name, p..'holder:'..name)
    else redis.call('SET', p..'lease:'..name, '', 'EX', seconds) end
    """,
    writes=True,
)

IDENTIFY = Script(
    """
    local found = redis.call('MGET', p..'format', p..'folder', p..'position')
    return {found[1], found[2], found[3], redis.call('EXISTS', p..'log-to-upgrade')}
    """,
    opens=True,
)

# Format 1 kept entries in the stream `log`, so its files still hold what it erased. A text in the
# stream's place stops any server of that release at its next write, and it then refuses the store.
CLAIM = Script(
    """
    local format, name, unpurged = unpack(given)
    if redis.call('TYPE', p..'log').ok == 'stream' then
        redis.call('RENAME', p..'log', p..'log-to-upgrade')
    end
    if redis.call('GET', p..'format') == '1' then
        redis.call('SET', p..'log', 'upgraded')
        redis.call('HSET', p..'documents', unpurged, '[]')
    end
    redis.call('SET', p..'format', format)
    redis.call('SETNX', p..'folder', name)
    return redis.call('GET', p..'folder')
    """,
    writes=True,
    opens=True,
)

UPGRADE_SOME = Script(
    """
    local stream = p..'log-to-upgrade'
    local found = redis.call('XRANGE', stream, '-', '+', 'COUNT', given)
    for _, item in ipairs(found) do
        local f, at = item[2], string.sub(item[1], 1, -3)
        local entry = {f[2], f[4], f[6], tonumber(f[8]), f[10], tonumber(at)}
        redis.call('ZADD', p..'entries', at, cmsgpack.pack(entry))
        redis.call('XDEL', stream, item[1])
    end
    if #found == 0 then redis.call('DEL', stream) end
    return #found
    """,
    writes=True,
)

CATCH_UP = Script(
    """
    local position, manifest, latest, version, hold, held = unpack(given)
    local lost_entries = position > tonumber(redis.call('GET', p..'position') or 0)
    local lost_versions = version > tonumber(redis.call('HGET', p..'documents', latest) or 0)
    if lost_entries then redis.call('SET', p..'position', string.format('%d', position)) end
    if lost_versions then redis.call('HSET', p..'documents', latest, version) end
    if lost_versions and held > 0 then redis.call('HSET', p..'documents', hold, held) end
    if lost_entries or lost_versions then return redis.call('SET', p..'archive', manifest) end
    """,
    writes=True,
)
