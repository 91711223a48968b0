-- Rollups: sums over usage_events, which make reports and budgets fast, and which
-- outlive pruned rows. Apply this after usage_events.postgresql.sql, as the table's
-- owner, on PostgreSQL 14 or later. Writers need no new right. A usage store fills
-- the rollups in the background, if its role has these:
--
--   GRANT SELECT, INSERT, UPDATE, DELETE
--       ON usage_rollups, usage_rollup_state, usage_changes, usage_pruned TO <role>;
--
-- The script is a single statement, and so one transaction however it is run. It can be
-- applied again, and then sets up the partitions that have been added since.

DO $script$
DECLARE
    root         CONSTANT regclass := 'usage_events';
    callers_path CONSTANT text := current_setting('search_path');
    callers_wait CONSTANT text := current_setting('lock_timeout');
    give_up_at   CONSTANT timestamptz := clock_timestamp() + '1 minute';

    -- Copies the rows in %2$s to usage_changes, with the sign %1$s. Packed into arrays,
    -- they cost a write a third of what rows or sums would.
    record_changes CONSTANT text := $sql$
        INSERT INTO usage_changes (sign, size, events)
        SELECT %1$s, count(*), array_agg((id, created_at, input_tokens, output_tokens, total_tokens, cached_tokens,
            cache_write_tokens, tool_calls, documents, pages, audio_seconds, cost_total_usd,
            ok, api_key_id, model, requested_model, provider)::usage_change)
        FROM %2$s GROUP BY id / 4096;
        IF FOUND AND currval('usage_changes_change_id_seq') %% 256 = 0 THEN
            PERFORM usage_changes_trim();
        END IF;
    $sql$;
    added   CONSTANT text := format(record_changes, 1, 'new_rows');
    removed CONSTANT text := format(record_changes, -1, 'old_rows');

    tables    regclass[];
    unwatched regclass[];
    target    regclass;
    handler   record;
    has_rows  boolean;
BEGIN

PERFORM pg_advisory_xact_lock(hashtext('tollgate: usage rollups'));
-- Everything goes into the schema of usage_events. The functions keep this path.
PERFORM set_config('search_path', relnamespace::regnamespace || ', pg_temp', true) FROM pg_class WHERE oid = root;

tables := ARRAY(WITH RECURSIVE tree (id) AS (
    SELECT root::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id) SELECT id FROM tree);
IF EXISTS (SELECT FROM pg_class WHERE oid = ANY (tables) AND (relkind NOT IN ('r', 'p') OR relispartition = (oid = root))) THEN
    RAISE EXCEPTION 'rollups need usage_events to be a table, whose partitions, if any, are declarative and local';
END IF;
IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = root AND attname = 'created_at' AND atttypid = 'timestamptz'::regtype) THEN
    RAISE EXCEPTION 'rollups need usage_events.created_at to be a timestamptz';
END IF;
unwatched := ARRAY(SELECT id FROM unnest(tables) AS id
    WHERE 4 > (SELECT count(*) FROM pg_trigger WHERE tgrelid = id AND tgname LIKE 'usage\_rollups\_on\_%'
        AND (SELECT proconfig[1] = 'search_path=' || current_setting('search_path') AND has_schema_privilege(proowner, pronamespace, 'USAGE')
            FROM pg_proc WHERE oid = tgfoid)));

IF to_regclass('usage_rollups') IS NULL OR to_regclass('usage_rollup_state') IS NULL
    OR to_regclass('usage_changes') IS NULL OR to_regclass('usage_pruned') IS NULL
THEN
    unwatched := tables;
ELSIF NOT EXISTS (SELECT FROM usage_rollup_state) THEN
    unwatched := tables;
ELSIF unwatched = '{}' THEN -- no lock is taken, and no right is needed
    PERFORM set_config('search_path', callers_path, true);
    RETURN;
END IF;

-- A row sums the events of one bucket of time that agree in their names and outcome.
-- Money and seconds are whole numbers: thousandths, and the rest in units of 10^-12.
CREATE TABLE IF NOT EXISTS usage_rollups (
    span                 smallint NOT NULL, -- 1 quarter hour, 2 hour, 3 day, 4 month, 5 all time; in UTC
    depth                smallint NOT NULL, -- whether it is of one key, or of all keys below it: see layout.go in package rollup
    bucket               bigint NOT NULL,   -- its start, in seconds since 1970
    series               bigint NOT NULL,   -- a hash of the names and the outcome
    last_id              bigint NOT NULL,   -- no event here has a higher id
    requests             bigint NOT NULL,
    failures             bigint NOT NULL,
    input_tokens         bigint NOT NULL,
    output_tokens        bigint NOT NULL,
    total_tokens         bigint NOT NULL,
    cached_tokens        bigint NOT NULL,
    cache_write_tokens   bigint NOT NULL,
    tool_calls           bigint NOT NULL,
    documents            bigint NOT NULL,
    pages                bigint NOT NULL,
    audio_seconds_milli  bigint NOT NULL,
    audio_seconds_pico   bigint NOT NULL,
    cost_total_usd_milli bigint NOT NULL,
    cost_total_usd_pico  bigint NOT NULL,
    ok                   smallint NOT NULL,
    api_key_id           text COLLATE "C" NOT NULL,
    long_key             text COLLATE "C" NOT NULL, -- the whole key id, if it is too long for an index
    model                text COLLATE "C" NOT NULL,
    requested_model      text COLLATE "C" NOT NULL,
    provider             text COLLATE "C" NOT NULL,
    PRIMARY KEY (span, depth, bucket, api_key_id, series)
) PARTITION BY LIST (span);
-- The long spans are few rows that change all the time. By themselves they stay together, and get vacuumed.
CREATE TABLE IF NOT EXISTS usage_rollups_short PARTITION OF usage_rollups FOR VALUES IN (1, 2, 3);
CREATE TABLE IF NOT EXISTS usage_rollups_months PARTITION OF usage_rollups FOR VALUES IN (4) WITH (fillfactor = 80);
CREATE TABLE IF NOT EXISTS usage_rollups_totals PARTITION OF usage_rollups FOR VALUES IN (5) WITH (fillfactor = 80);

-- The same for the rows that Prune has deleted. Unlike usage_rollups, it cannot be rebuilt.
CREATE TABLE IF NOT EXISTS usage_pruned (LIKE usage_rollups INCLUDING ALL);

-- Events that have come (sign 1) or gone (sign -1), until a store folds them into usage_rollups.
-- Writers only append to it, so they never wait for each other.
IF to_regtype('usage_change') IS NULL THEN
    CREATE TYPE usage_change AS (id bigint, created_at timestamptz, input_tokens bigint, output_tokens bigint,
        total_tokens bigint, cached_tokens bigint, cache_write_tokens bigint, tool_calls bigint, documents bigint, pages bigint,
        audio_seconds float8, cost_total_usd float8, ok boolean, api_key_id text COLLATE "C", model text COLLATE "C",
        requested_model text COLLATE "C", provider text COLLATE "C");
END IF;
IF to_regclass('usage_changes') IS NULL THEN
    CREATE TABLE usage_changes (
        change_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        noted_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
        sign      smallint NOT NULL,
        size      integer NOT NULL,
        events    usage_change[] NOT NULL
    ) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, toast_tuple_target = 8160);
    ALTER TABLE usage_changes ALTER events SET STORAGE EXTERNAL; -- uncompressed: a change lives for about a second
END IF;

CREATE TABLE IF NOT EXISTS usage_rollup_state (
    only_row      smallint PRIMARY KEY DEFAULT 1 CHECK (only_row = 1),
    version       bigint NOT NULL DEFAULT 0,   -- grows with every change to usage_rollups
    stale         smallint NOT NULL DEFAULT 1, -- 1: usage_rollups is to be cleared and built again
    since         bigint NOT NULL DEFAULT 0,   -- it has the events from this second on,
    last_id       bigint NOT NULL DEFAULT 0,   -- and up to this id
    watched_id    bigint NOT NULL DEFAULT 0,   -- these three are for SQLite
    open_id       bigint NOT NULL DEFAULT 0,
    open_rows     bigint NOT NULL DEFAULT 0,
    pruned_before bigint NOT NULL DEFAULT 0,   -- the end of the last day that has pruned rows
    pruned_rows   bigint NOT NULL DEFAULT 0
);
-- A role that cannot read usage_pruned must still learn that a total would lack its rows.
GRANT SELECT ON usage_rollup_state TO PUBLIC;

CREATE OR REPLACE FUNCTION usage_rollups_drop_empty() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM usage_rollups
    WHERE (span, depth, bucket, api_key_id, series) = (NEW.span, NEW.depth, NEW.bucket, NEW.api_key_id, NEW.series);
    RETURN NULL;
END
$$;
CREATE OR REPLACE TRIGGER usage_rollups_drop_empty AFTER INSERT OR UPDATE ON usage_rollups
    FOR EACH ROW WHEN ((NEW.requests | NEW.failures | NEW.input_tokens | NEW.output_tokens | NEW.total_tokens | NEW.cached_tokens
        | NEW.cache_write_tokens | NEW.tool_calls | NEW.documents | NEW.pages | NEW.audio_seconds_milli | NEW.audio_seconds_pico
        | NEW.cost_total_usd_milli | NEW.cost_total_usd_pico) = 0)
    EXECUTE FUNCTION usage_rollups_drop_empty();

-- If no store has folded for a day, the writers drop the oldest changes, and the rollups are built
-- again when one returns. In a stricter isolation level that could fail the write.
CREATE OR REPLACE FUNCTION usage_changes_trim() RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF current_setting('transaction_isolation') = 'read committed'
        AND (SELECT noted_at FROM usage_changes ORDER BY change_id LIMIT 1) < now() - interval '1 day'
    THEN
        PERFORM FROM usage_rollup_state FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            UPDATE usage_rollup_state SET stale = 1, version = version + 1;
            DELETE FROM usage_changes WHERE change_id IN (SELECT change_id FROM usage_changes ORDER BY change_id LIMIT 1024);
        END IF;
    END IF;
END
$$;

-- Fails now, and not in somebody's write, if usage_events lacks a column.
EXECUTE format('DO $$ BEGIN %s END $$', format(record_changes, 1, '(SELECT * FROM usage_events LIMIT 0) AS nothing'));

-- Writers queue up behind a request for this lock. So each request is given up after a moment,
-- and made again after they have had their turn, unless the caller has a timeout of its own.
IF callers_wait = '0' THEN
    SET LOCAL lock_timeout = '100ms';
END IF;
LOOP
    BEGIN
        LOCK usage_events IN SHARE ROW EXCLUSIVE MODE;
        EXIT;
    EXCEPTION WHEN lock_not_available THEN
        IF callers_wait <> '0' OR clock_timestamp() > give_up_at THEN
            RAISE;
        END IF;
        PERFORM pg_sleep(0.9);
    END;
END LOOP;

FOR handler IN SELECT * FROM (VALUES
    ('insert', 'REFERENCING NEW TABLE AS new_rows', added),
    ('update', 'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows', removed || added),
    ('delete', 'REFERENCING OLD TABLE AS old_rows', removed),
    ('truncate', '', $sql$
        UPDATE usage_rollup_state SET stale = 1, version = version + 1;
        IF TG_RELID = to_regclass('usage_events') THEN -- and not just a partition
            DELETE FROM usage_pruned;
            UPDATE usage_rollup_state SET pruned_before = 0, pruned_rows = 0;
        END IF;
    $sql$)
) AS handlers (operation, transition, action) LOOP
    -- A table keeps its triggers when it is renamed or detached, and is then none of our business.
    EXECUTE format($sql$
        CREATE OR REPLACE FUNCTION usage_rollups_on_%1$s() RETURNS trigger
        LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
        BEGIN
            IF COALESCE(pg_partition_root(TG_RELID), TG_RELID::regclass) = to_regclass('usage_events') THEN
                %2$s
            END IF;
            RETURN NULL;
        END
        $$;
        REVOKE ALL ON FUNCTION usage_rollups_on_%1$s FROM PUBLIC
    $sql$, handler.operation, handler.action);

    -- A statement fires the triggers of the table that it names, and of no other.
    FOREACH target IN ARRAY unwatched LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER usage_rollups_on_%1$s AFTER %1$s ON %2$s %3$s
            FOR EACH STATEMENT EXECUTE FUNCTION usage_rollups_on_%1$s()', handler.operation, target, handler.transition);
    END LOOP;
END LOOP;

INSERT INTO usage_rollup_state (pruned_before, pruned_rows)
    SELECT COALESCE(max(bucket) + 86400, 0), COALESCE(sum(requests), 0) FROM usage_pruned WHERE span = 3 AND depth = 0
    ON CONFLICT DO NOTHING;
-- Nobody knows what has been written to a table while it had no triggers.
FOREACH target IN ARRAY unwatched LOOP
    has_rows := target = root OR pg_relation_size(target) > 0;
    UPDATE usage_rollup_state SET stale = 1, version = version + 1 WHERE has_rows;
END LOOP;

PERFORM set_config('search_path', callers_path, true), set_config('lock_timeout', callers_wait, true);

END
$script$;
