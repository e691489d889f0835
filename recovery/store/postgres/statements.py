"""The SQL of the PostgreSQL store. A name in braces stands for a table, in the log's schema.

Each operation is one statement and its own transaction, and leaves nothing in the session. So it
passes a pooler in transaction mode, and a client that stalls holds no lock.
"""

from recovery.store.base import FORMAT, HOLD, LATEST

OBJECTS = ("head", "log", "documents", "locks", "shelf", "may_write")
LOCK_LOST = "RB001"  # The SQLSTATE when another process has taken the writer's lock.

# Ids are bytes, since a `call_id` may hold a NUL, which PostgreSQL's text cannot.
CREATE = f"""
SELECT pg_advisory_xact_lock({int.from_bytes(b"rcvy")});
{{create_schema}}
CREATE TABLE IF NOT EXISTS {{head}} (format integer NOT NULL, position bigint NOT NULL);
CREATE TABLE IF NOT EXISTS {{log}} (
    position bigint PRIMARY KEY,
    id bytea NOT NULL UNIQUE,
    call_id bytea NOT NULL,
    step integer,
    history bytea,
    body bytea NOT NULL,
    UNIQUE (call_id, step)
);
CREATE TABLE IF NOT EXISTS {{documents}} (name text PRIMARY KEY, body bytea NOT NULL);
CREATE TABLE IF NOT EXISTS {{locks}} (
    name text PRIMARY KEY, holder text NOT NULL, until timestamptz NOT NULL
);
CREATE TABLE IF NOT EXISTS {{shelf}} (name text PRIMARY KEY, body bytea NOT NULL);
ALTER TABLE {{shelf}} ALTER body SET STORAGE EXTERNAL;  -- It comes compressed.

-- Every write calls this first, with the tokens of the locks that the writer believes it holds.
CREATE OR REPLACE FUNCTION {{may_write}}(tokens text[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- A write whose client has given up must not go on waiting, and use up a connection.
    PERFORM set_config('lock_timeout', '1500ms', true);
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    FOR i IN 1 .. cardinality(tokens) LOOP
        PERFORM FROM {{locks}} WHERE holder = tokens[i] FOR SHARE;
        IF NOT FOUND THEN
            RAISE SQLSTATE '{LOCK_LOST}';
        END IF;
    END LOOP;
    RETURN true;
END $$;
INSERT INTO {{head}} SELECT {FORMAT}, 0 WHERE NOT EXISTS (SELECT FROM {{head}});
"""

SURVEY = """
SELECT to_regclass(%(head)s) IS NOT NULL, to_regclass(%(shelf)s) IS NOT NULL,
    to_regnamespace(%(schema)s) IS NOT NULL,
    current_setting('fsync'), current_setting('default_transaction_isolation')
"""
FORMAT_OF = "SELECT format FROM {head}"

_MAY_WRITE = "(SELECT {may_write}(%(tokens)s::text[]))"
_ENTRY = "id, call_id, body, step, history, position"
_GIVEN = "%(id)b::bytea[], %(call_id)b::bytea[], %(body)b::bytea[], %(step)b::integer[]"
_GIVEN += ", %(history)b::bytea[]"

RECALL = f"""
SELECT 'history', called.id, (
    SELECT history FROM {{log}} WHERE call_id = called.id AND step > 0 ORDER BY step DESC LIMIT 1
) FROM unnest(%(call_ids)b::bytea[]) AS called (id)
UNION ALL SELECT 'body', id, body FROM {{log}} WHERE id = ANY (%(ids)b::bytea[])
UNION ALL SELECT name, '', body FROM {{documents}} WHERE name IN ('{HOLD}', '{LATEST}')
"""

# The head's row stays locked until the commit is visible, and so positions appear in order.
# A sequence would let a later one appear first, and a reader would pass over the earlier for good.
APPEND = f"""
WITH moved AS (
    UPDATE {{head}} SET position = position + %(count)s WHERE {_MAY_WRITE}
    RETURNING position - %(count)s AS before
)
INSERT INTO {{log}} ({_ENTRY})
SELECT id, call_id, body, step, history, before + place
FROM moved, unnest({_GIVEN}) WITH ORDINALITY AS given (id, call_id, body, step, history, place)
ORDER BY place
ON CONFLICT DO NOTHING RETURNING id
"""

RESTORE = f"""
WITH moved AS (
    UPDATE {{head}} SET position = greatest(position, %(last)s) WHERE {_MAY_WRITE} RETURNING 1
)
INSERT INTO {{log}} ({_ENTRY})
SELECT given.* FROM moved, unnest({_GIVEN}, %(position)b::bigint[]) AS given
"""
FREE_ID = f"""
UPDATE {{log}} SET id = id || convert_to('@' || position, 'UTF8') WHERE id = %(id)b AND {_MAY_WRITE}
"""
FREE_STEP = f"""
UPDATE {{log}} SET step = NULL, history = NULL
WHERE call_id = %(call_id)b AND step >= %(step)s AND {_MAY_WRITE}
"""
REMOVE = f"DELETE FROM {{log}} WHERE position = ANY (%(positions)b::bigint[]) AND {_MAY_WRITE}"
# By itself, a vacuum of a few rows would leave their `call_id` in the index.
VACUUM = "VACUUM (INDEX_CLEANUP ON) {log}, {documents}, {shelf}"

_PAST = "FROM {log} WHERE position > %(after)s ORDER BY position LIMIT %(size)s"
PAGE = f"SELECT {_ENTRY} {_PAST}"
BODIES = f"SELECT position, body {_PAST}"
POSITION = "SELECT coalesce(max(position), 0) FROM {log}"
FIND = "SELECT id, body FROM {log} WHERE id = ANY (%(ids)b::bytea[])"
# The sum keeps PostgreSQL to the index of calls.
CALLS = f"""
SELECT {_ENTRY} FROM {{log}}
WHERE call_id = ANY (%(call_ids)b::bytea[]) AND position + 0 BETWEEN %(first)s AND %(last)s
ORDER BY position + 0
"""

# These serve both the documents and the shelf.
NAMES = "SELECT name FROM {named}"
GET = "SELECT body FROM {named} WHERE name = %(name)s"
_INSERT = f"INSERT INTO {{named}} SELECT %(name)s, %(body)b WHERE {_MAY_WRITE} ON CONFLICT (name)"
PUT = f"{_INSERT} DO UPDATE SET body = excluded.body"
ADD = f"{_INSERT} DO NOTHING RETURNING 1"
DELETE = f"DELETE FROM {{named}} WHERE name = ANY (%(names)s) AND {_MAY_WRITE}"

_UNTIL = "now() + %(seconds)s * interval '1 second'"
TAKE_LOCK = f"""
INSERT INTO {{locks}} AS held SELECT %(name)s, %(token)s, {_UNTIL}
WHERE {_MAY_WRITE} AND NOT EXISTS (SELECT FROM {{locks}} WHERE name = %(name)s AND until > now())
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, until = excluded.until
WHERE held.until <= now() RETURNING 1
"""
KEEP_LOCK = f"UPDATE {{locks}} SET until = {_UNTIL} WHERE holder = %(token)s AND {_MAY_WRITE}"
FREE_LOCK = f"DELETE FROM {{locks}} WHERE holder = %(token)s AND {_MAY_WRITE}"
