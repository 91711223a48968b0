-- Budgets and rate limits. Operators may edit usage_limits. The other tables belong to the
-- limiters. The script is one transaction, and can be applied again.
SAVEPOINT usage_limits;

CREATE TABLE IF NOT EXISTS usage_limits (
    key_id TEXT NOT NULL,            -- it and all under it; '' is every key
    model  TEXT NOT NULL DEFAULT '', -- a name or a pattern; '' is every model
    unit   TEXT NOT NULL COLLATE NOCASE,
    per    TEXT NOT NULL COLLATE NOCASE,
    max    REAL NOT NULL,
    zone   TEXT NOT NULL DEFAULT '', -- an IANA name; '' is UTC
    PRIMARY KEY (key_id, model, unit, per),
    CONSTRAINT unit_is_usd_tokens_or_requests CHECK (unit IN ('usd', 'tokens', 'requests')),
    CONSTRAINT per_is_minute_hour_day_week_month_or_ever CHECK (per IN ('minute', 'hour', 'day', 'week', 'month', 'ever')),
    CONSTRAINT max_is_finite_and_not_negative CHECK (max >= 0 AND max < 1e999),
    CONSTRAINT key_id_is_no_pattern_and_has_no_final_slash CHECK ('/' || key_id NOT GLOB '*/[*]' AND key_id NOT GLOB '*/'),
    CONSTRAINT names_are_text_with_no_space_around CHECK (
        key_id = trim(key_id, char(9, 10, 13, 32)) AND model = trim(model, char(9, 10, 13, 32))
        AND instr(key_id || model, char(0)) = 0),
    CONSTRAINT names_are_at_most_1024_bytes CHECK (length(CAST(key_id AS BLOB)) <= 1024 AND length(CAST(model AS BLOB)) <= 1024)
) WITHOUT ROWID;

-- When each limit was last set or deleted, so that a limiter reads only what is new.
CREATE TABLE IF NOT EXISTS usage_limit_changes (
    key_id TEXT, model TEXT, unit TEXT COLLATE NOCASE, per TEXT COLLATE NOCASE,
    version INTEGER NOT NULL,
    PRIMARY KEY (key_id, model, unit, per)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS usage_limit_version (
    only_row INTEGER PRIMARY KEY DEFAULT 1 CHECK (only_row = 1),
    version  INTEGER NOT NULL
);

-- One row for each limiter. Times are in seconds since 1970.
CREATE TABLE IF NOT EXISTS usage_limit_holders (
    holder     TEXT PRIMARY KEY,
    seq        INTEGER NOT NULL, -- the number of its last write
    expires_at INTEGER NOT NULL,
    checked_at INTEGER NOT NULL, -- when a sweep last added to overdue, or else expires_at
    overdue    INTEGER NOT NULL  -- the seconds of its grace that have passed
) WITHOUT ROWID;

-- Amounts are requests, tokens, or billionths of a dollar.
CREATE TABLE IF NOT EXISTS usage_limit_leases (
    key_id TEXT, model TEXT, unit TEXT, per TEXT,
    holder   TEXT,
    amount   INTEGER NOT NULL,
    oversize INTEGER NOT NULL, -- 1: it has the slot for a hold that does not fit
    wants    INTEGER NOT NULL, -- 1: its requests wait for that slot; 2: for room
    PRIMARY KEY (key_id, model, unit, per, holder)
) WITHOUT ROWID;

-- The requests that each period has admitted. Money and tokens are summed from the events.
CREATE TABLE IF NOT EXISTS usage_limit_counts (
    key_id TEXT, model TEXT, unit TEXT, per TEXT,
    period_end INTEGER, period_start INTEGER,
    amount INTEGER NOT NULL,
    PRIMARY KEY (key_id, model, unit, per, period_end, period_start)
) WITHOUT ROWID;

-- The thresholds that have been reported.
CREATE TABLE IF NOT EXISTS usage_limit_alerts (
    key_id TEXT, model TEXT, unit TEXT, per TEXT,
    period_end INTEGER, max REAL, threshold REAL,
    token TEXT NOT NULL, -- of the attempt that was first
    PRIMARY KEY (key_id, model, unit, per, period_end, max, threshold)
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS usage_limit_changes_version_idx ON usage_limit_changes (version);
CREATE INDEX IF NOT EXISTS usage_limit_counts_period_end_idx ON usage_limit_counts (period_end);
CREATE INDEX IF NOT EXISTS usage_limit_alerts_period_end_idx ON usage_limit_alerts (period_end);

CREATE TRIGGER IF NOT EXISTS usage_limits_on_insert AFTER INSERT ON usage_limits BEGIN
    INSERT INTO usage_limit_version VALUES (1, 2) ON CONFLICT (only_row) DO UPDATE SET version = version + 1;
    INSERT INTO usage_limit_changes SELECT NEW.key_id, NEW.model, NEW.unit, NEW.per, version FROM usage_limit_version WHERE 1
        ON CONFLICT (key_id, model, unit, per) DO UPDATE SET version = excluded.version;
END;

-- The insert has made the row of the old name.
CREATE TRIGGER IF NOT EXISTS usage_limits_on_update AFTER UPDATE ON usage_limits BEGIN
    UPDATE usage_limit_version SET version = version + 1;
    UPDATE usage_limit_changes SET version = (SELECT version FROM usage_limit_version)
        WHERE (key_id, model, unit, per) = (OLD.key_id, OLD.model, OLD.unit, OLD.per);
    INSERT INTO usage_limit_changes SELECT NEW.key_id, NEW.model, NEW.unit, NEW.per, version FROM usage_limit_version WHERE 1
        ON CONFLICT (key_id, model, unit, per) DO UPDATE SET version = excluded.version;
END;

CREATE TRIGGER IF NOT EXISTS usage_limits_on_delete AFTER DELETE ON usage_limits BEGIN
    UPDATE usage_limit_version SET version = version + 1;
    UPDATE usage_limit_changes SET version = (SELECT version FROM usage_limit_version)
        WHERE (key_id, model, unit, per) = (OLD.key_id, OLD.model, OLD.unit, OLD.per);
END;

RELEASE usage_limits;
