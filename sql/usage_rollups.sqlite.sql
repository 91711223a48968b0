-- Rollups: sums over usage_events, which make reports and budgets fast, and which
-- outlive pruned rows. Apply this after usage_events.sqlite.sql. A usage store fills the
-- rollups in the background. The script is one transaction, and can be applied again.
SAVEPOINT usage_rollups;

-- A row sums the events of one bucket of time that agree in their names and outcome.
-- Money and seconds are whole numbers: thousandths, and the rest in units of 10^-12.
CREATE TABLE IF NOT EXISTS usage_rollups (
    span    INTEGER NOT NULL, -- 1 quarter hour, 2 hour, 3 day, 4 month, 5 all time; in UTC
    depth   INTEGER NOT NULL, -- whether it is of one key, or of all keys below it: see layout.go in package rollup
    bucket  INTEGER NOT NULL, -- its start, in seconds since 1970
    series  INTEGER NOT NULL, -- a hash of the names and the outcome
    last_id INTEGER NOT NULL, -- no event here has a higher id
    api_key_id TEXT NOT NULL,
    long_key   TEXT NOT NULL, -- the whole key id, if it is too long for an index
    model TEXT, requested_model TEXT, provider TEXT, ok INTEGER,
    requests INTEGER, failures INTEGER, input_tokens INTEGER, output_tokens INTEGER, total_tokens INTEGER,
    cached_tokens INTEGER, cache_write_tokens INTEGER, tool_calls INTEGER, documents INTEGER, pages INTEGER,
    audio_seconds_milli INTEGER, audio_seconds_pico INTEGER, cost_total_usd_milli INTEGER, cost_total_usd_pico INTEGER,
    PRIMARY KEY (span, depth, bucket, api_key_id, series),
    -- A sum that overflows turns into a float.
    CHECK (typeof(input_tokens + output_tokens + total_tokens + cached_tokens + cache_write_tokens
        + tool_calls + documents + pages + audio_seconds_milli + cost_total_usd_milli) = 'integer')
) WITHOUT ROWID;

-- The same for the rows that Prune has deleted. Unlike usage_rollups, it cannot be rebuilt.
CREATE TABLE IF NOT EXISTS usage_pruned (
    span INTEGER NOT NULL, depth INTEGER NOT NULL, bucket INTEGER NOT NULL, series INTEGER NOT NULL, last_id INTEGER NOT NULL,
    api_key_id TEXT NOT NULL, long_key TEXT NOT NULL, model TEXT, requested_model TEXT, provider TEXT, ok INTEGER,
    requests INTEGER, failures INTEGER, input_tokens INTEGER, output_tokens INTEGER, total_tokens INTEGER,
    cached_tokens INTEGER, cache_write_tokens INTEGER, tool_calls INTEGER, documents INTEGER, pages INTEGER,
    audio_seconds_milli INTEGER, audio_seconds_pico INTEGER, cost_total_usd_milli INTEGER, cost_total_usd_pico INTEGER,
    PRIMARY KEY (span, depth, bucket, api_key_id, series)
) WITHOUT ROWID;

-- Rows before (sign -1) and after (sign 1) an UPDATE or DELETE, until a store folds them into
-- usage_rollups. New rows need no copy: ids are committed in order, so it finds them by id.
CREATE TABLE IF NOT EXISTS usage_changes (
    change_id INTEGER PRIMARY KEY, sign INTEGER NOT NULL,
    id, created_at, api_key_id, model, requested_model, provider, ok, input_tokens, output_tokens, total_tokens,
    cached_tokens, cache_write_tokens, tool_calls, documents, pages, audio_seconds, cost_total_usd
);

CREATE TABLE IF NOT EXISTS usage_rollup_state (
    only_row      INTEGER PRIMARY KEY CHECK (only_row = 1),
    version       INTEGER NOT NULL DEFAULT 0, -- grows with every change to usage_rollups
    stale         INTEGER NOT NULL DEFAULT 1, -- 1: usage_rollups is to be cleared and built again
    since         INTEGER NOT NULL DEFAULT 0, -- it has the events from this second on,
    last_id       INTEGER NOT NULL DEFAULT 0, -- and up to this id
    watched_id    INTEGER NOT NULL DEFAULT 0, -- the triggers watch the events up to this id, which a fold may be reading
    open_id       INTEGER NOT NULL DEFAULT 0, -- the events up to this id are being added,
    open_rows     INTEGER NOT NULL DEFAULT 0, -- and this many of the rows for them are written
    pruned_before INTEGER NOT NULL DEFAULT 0, -- the end of the last day that has pruned rows
    pruned_rows   INTEGER NOT NULL DEFAULT 0
);

INSERT OR IGNORE INTO usage_rollup_state (only_row, pruned_before, pruned_rows)
    SELECT 1, COALESCE(max(bucket) + 86400, 0), COALESCE(sum(requests), 0) FROM usage_pruned WHERE span = 3 AND depth = 0;
-- Nobody knows what has been written while something here was missing.
UPDATE usage_rollup_state SET stale = 1, version = version + 1
WHERE 5 > (SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'usage_rollups_*' AND tbl_name IN ('usage_events', 'usage_rollups'));

CREATE TRIGGER IF NOT EXISTS usage_rollups_drop_emptied AFTER UPDATE ON usage_rollups
WHEN NEW.requests = 0 AND (NEW.failures | NEW.input_tokens | NEW.output_tokens | NEW.total_tokens | NEW.cached_tokens
    | NEW.cache_write_tokens | NEW.tool_calls | NEW.documents | NEW.pages | NEW.audio_seconds_milli | NEW.audio_seconds_pico
    | NEW.cost_total_usd_milli | NEW.cost_total_usd_pico) = 0 BEGIN
    DELETE FROM usage_rollups
    WHERE span = NEW.span AND depth = NEW.depth AND bucket = NEW.bucket AND api_key_id = NEW.api_key_id AND series = NEW.series;
END;
-- This one only sets the other off.
CREATE TRIGGER IF NOT EXISTS usage_rollups_drop_empty AFTER INSERT ON usage_rollups WHEN NEW.requests = 0 BEGIN
    UPDATE usage_rollups SET requests = 0
    WHERE span = NEW.span AND depth = NEW.depth AND bucket = NEW.bucket AND api_key_id = NEW.api_key_id AND series = NEW.series;
END;

-- A table that was renamed has taken these with it.
DROP TRIGGER IF EXISTS usage_rollups_on_insert;
DROP TRIGGER IF EXISTS usage_rollups_on_update;
DROP TRIGGER IF EXISTS usage_rollups_on_delete;

-- A row with an old id may have replaced another, which fires no trigger.
CREATE TRIGGER usage_rollups_on_insert AFTER INSERT ON usage_events
WHEN NEW.id <= (SELECT watched_id FROM usage_rollup_state) BEGIN
    UPDATE usage_rollup_state SET stale = 1, version = version + 1, watched_id = 0;
END;

CREATE TRIGGER usage_rollups_on_update AFTER UPDATE ON usage_events
WHEN min(OLD.id, NEW.id) <= (SELECT watched_id FROM usage_rollup_state) BEGIN
    INSERT INTO usage_changes VALUES (NULL, -1,
        OLD.id, OLD.created_at, OLD.api_key_id, OLD.model, OLD.requested_model, OLD.provider, OLD.ok,
        OLD.input_tokens, OLD.output_tokens, OLD.total_tokens, OLD.cached_tokens, OLD.cache_write_tokens,
        OLD.tool_calls, OLD.documents, OLD.pages, OLD.audio_seconds, OLD.cost_total_usd);
    INSERT INTO usage_changes VALUES (NULL, 1,
        NEW.id, NEW.created_at, NEW.api_key_id, NEW.model, NEW.requested_model, NEW.provider, NEW.ok,
        NEW.input_tokens, NEW.output_tokens, NEW.total_tokens, NEW.cached_tokens, NEW.cache_write_tokens,
        NEW.tool_calls, NEW.documents, NEW.pages, NEW.audio_seconds, NEW.cost_total_usd);
END;

CREATE TRIGGER usage_rollups_on_delete AFTER DELETE ON usage_events
WHEN OLD.id <= (SELECT watched_id FROM usage_rollup_state) BEGIN
    INSERT INTO usage_changes VALUES (NULL, -1,
        OLD.id, OLD.created_at, OLD.api_key_id, OLD.model, OLD.requested_model, OLD.provider, OLD.ok,
        OLD.input_tokens, OLD.output_tokens, OLD.total_tokens, OLD.cached_tokens, OLD.cache_write_tokens,
        OLD.tool_calls, OLD.documents, OLD.pages, OLD.audio_seconds, OLD.cost_total_usd);
END;

RELEASE usage_rollups;
