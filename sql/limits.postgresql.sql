-- Budgets and rate limits. Apply this after usage_events.postgresql.sql, on PostgreSQL 14
-- or later. Operators may edit usage_limits, with no right on the other tables, which
-- belong to the limiters. A role that runs one needs SELECT on usage_events, the rights
-- that usage_rollups.postgresql.sql lists, and these:
--
--   GRANT SELECT ON usage_limits, usage_limit_changes, usage_limit_version TO <role>;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON usage_limit_holders, usage_limit_leases,
--       usage_limit_counts, usage_limit_alerts TO <role>;
--   GRANT INSERT, UPDATE, DELETE ON usage_limits TO <role>; -- to set and delete limits
--
-- The script is a single statement, and so one transaction however it is run. It can be
-- applied again.

DO $script$
DECLARE
    callers_path CONSTANT text := current_setting('search_path');
BEGIN

PERFORM pg_advisory_xact_lock(hashtext('tollgate: usage limits'));
-- Everything goes into the schema of usage_events. The functions keep this path.
PERFORM set_config('search_path', relnamespace::regnamespace || ', pg_temp', true)
FROM pg_class WHERE oid = 'usage_events'::regclass;

CREATE TABLE IF NOT EXISTS usage_limits (
    key_id text COLLATE "C" NOT NULL,            -- it and all under it; '' is every key
    model  text COLLATE "C" NOT NULL DEFAULT '', -- a name or a pattern; '' is every model
    unit   text COLLATE "C" NOT NULL,
    per    text COLLATE "C" NOT NULL,
    max    double precision NOT NULL,
    zone   text NOT NULL DEFAULT '',             -- an IANA name; '' is UTC
    PRIMARY KEY (key_id, model, unit, per),
    CONSTRAINT unit_is_usd_tokens_or_requests CHECK (unit IN ('usd', 'tokens', 'requests')),
    CONSTRAINT per_is_minute_hour_day_week_month_or_ever CHECK (per IN ('minute', 'hour', 'day', 'week', 'month', 'ever')),
    CONSTRAINT max_is_finite_and_not_negative CHECK (max >= 0 AND max < 'Infinity'),
    CONSTRAINT key_id_is_no_pattern_and_has_no_final_slash CHECK (key_id !~ '(^|/)[*]$|/$'),
    CONSTRAINT names_are_at_most_1024_bytes CHECK (octet_length(key_id) <= 1024 AND octet_length(model) <= 1024)
);

-- When each limit was last set or deleted, so that a limiter reads only what is new.
CREATE TABLE IF NOT EXISTS usage_limit_changes (
    key_id text COLLATE "C", model text COLLATE "C", unit text COLLATE "C", per text COLLATE "C",
    version bigint NOT NULL,
    PRIMARY KEY (key_id, model, unit, per)
);
CREATE TABLE IF NOT EXISTS usage_limit_version (
    only_row smallint PRIMARY KEY DEFAULT 1 CHECK (only_row = 1),
    version  bigint NOT NULL
);

-- One row for each limiter. Times are in seconds since 1970, by the server's clock.
CREATE TABLE IF NOT EXISTS usage_limit_holders (
    holder     text COLLATE "C" PRIMARY KEY,
    seq        bigint NOT NULL, -- the number of its last write
    expires_at bigint NOT NULL,
    checked_at bigint NOT NULL, -- when a sweep last added to overdue, or else expires_at
    overdue    bigint NOT NULL  -- the seconds of its grace that have passed
);

-- Amounts are requests, tokens, or billionths of a dollar.
CREATE TABLE IF NOT EXISTS usage_limit_leases (
    key_id text COLLATE "C", model text COLLATE "C", unit text COLLATE "C", per text COLLATE "C",
    holder   text COLLATE "C",
    amount   bigint NOT NULL,
    oversize smallint NOT NULL, -- 1: it has the slot for a hold that does not fit
    wants    smallint NOT NULL, -- 1: its requests wait for that slot; 2: for room
    PRIMARY KEY (key_id, model, unit, per, holder)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- The requests that each period has admitted. Money and tokens are summed from the events.
CREATE TABLE IF NOT EXISTS usage_limit_counts (
    key_id text COLLATE "C", model text COLLATE "C", unit text COLLATE "C", per text COLLATE "C",
    period_end bigint, period_start bigint,
    amount bigint NOT NULL,
    PRIMARY KEY (key_id, model, unit, per, period_end, period_start)
) WITH (fillfactor = 70);

-- The thresholds that have been reported.
CREATE TABLE IF NOT EXISTS usage_limit_alerts (
    key_id text COLLATE "C", model text COLLATE "C", unit text COLLATE "C", per text COLLATE "C",
    period_end bigint, max double precision, threshold double precision,
    token text NOT NULL, -- of the attempt that was first
    PRIMARY KEY (key_id, model, unit, per, period_end, max, threshold)
);

CREATE INDEX IF NOT EXISTS usage_limit_changes_version_idx ON usage_limit_changes (version);
CREATE INDEX IF NOT EXISTS usage_limit_counts_period_end_idx ON usage_limit_counts (period_end);
CREATE INDEX IF NOT EXISTS usage_limit_alerts_period_end_idx ON usage_limit_alerts (period_end);

CREATE OR REPLACE FUNCTION usage_limits_clean() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    NEW.key_id := btrim(NEW.key_id, E' \t\r\n');
    NEW.model := btrim(COALESCE(NEW.model, ''), E' \t\r\n');
    NEW.unit := lower(btrim(NEW.unit, E' \t\r\n'));
    NEW.per := lower(btrim(NEW.per, E' \t\r\n'));
    NEW.zone := btrim(COALESCE(NEW.zone, ''), E' \t\r\n');
    RETURN NEW;
END
$$;

-- Before a statement this takes the next version, and after it notes the limits that have changed.
-- Writers of limits so take turns on the version's row, and versions are committed in order.
-- A version is a time in microseconds, so that a standby does not use one again after a failover.
CREATE OR REPLACE FUNCTION usage_limits_note() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    note CONSTANT text := $sql$
        INSERT INTO usage_limit_changes SELECT key_id, model, unit, per, version FROM %s, usage_limit_version
        ON CONFLICT (key_id, model, unit, per) DO UPDATE SET version = excluded.version
    $sql$;
BEGIN
    IF TG_WHEN = 'BEFORE' THEN
        INSERT INTO usage_limit_version AS v VALUES (1, date_part('epoch', clock_timestamp()) * 1e6)
        ON CONFLICT (only_row) DO UPDATE SET version = greatest(v.version + 1, excluded.version);
    END IF;
    IF TG_OP = 'TRUNCATE' THEN
        EXECUTE format(note, 'usage_limits');
    END IF;
    IF TG_WHEN = 'AFTER' AND TG_OP <> 'INSERT' THEN
        EXECUTE format(note, 'old_rows');
    END IF;
    IF TG_WHEN = 'AFTER' AND TG_OP <> 'DELETE' THEN
        EXECUTE format(note, 'new_rows');
    END IF;
    RETURN NULL;
END
$$;
REVOKE ALL ON FUNCTION usage_limits_note FROM PUBLIC;

CREATE OR REPLACE TRIGGER usage_limits_clean BEFORE INSERT OR UPDATE ON usage_limits
    FOR EACH ROW EXECUTE FUNCTION usage_limits_clean();
CREATE OR REPLACE TRIGGER usage_limits_before BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON usage_limits
    FOR EACH STATEMENT EXECUTE FUNCTION usage_limits_note();
CREATE OR REPLACE TRIGGER usage_limits_on_insert AFTER INSERT ON usage_limits REFERENCING NEW TABLE AS new_rows
    FOR EACH STATEMENT EXECUTE FUNCTION usage_limits_note();
CREATE OR REPLACE TRIGGER usage_limits_on_update AFTER UPDATE ON usage_limits REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
    FOR EACH STATEMENT EXECUTE FUNCTION usage_limits_note();
CREATE OR REPLACE TRIGGER usage_limits_on_delete AFTER DELETE ON usage_limits REFERENCING OLD TABLE AS old_rows
    FOR EACH STATEMENT EXECUTE FUNCTION usage_limits_note();

PERFORM set_config('search_path', callers_path, true);

END
$script$;
