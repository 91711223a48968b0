-- One row for each request. The Perl usage store works on the same table.
-- created_at is UTC: 2026-10-01T00:01:01Z, or 2026-10-01T00:01:01.250000Z.
CREATE TABLE IF NOT EXISTS usage_events (
    id                   INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at           TEXT NOT NULL,
    request_id           TEXT,
    api_format           TEXT,
    endpoint             TEXT,
    api_key_id           TEXT,
    provider             TEXT,
    engine               TEXT,
    model                TEXT,
    requested_model      TEXT,
    node_id              TEXT,
    route_url            TEXT,
    status_code          INTEGER,
    ok                   INTEGER NOT NULL DEFAULT 0,
    duration_ms          INTEGER,
    input_tokens         INTEGER NOT NULL DEFAULT 0,
    output_tokens        INTEGER NOT NULL DEFAULT 0,
    total_tokens         INTEGER NOT NULL DEFAULT 0,
    tool_calls           INTEGER NOT NULL DEFAULT 0,
    cost_input_usd       REAL NOT NULL DEFAULT 0,
    cost_output_usd      REAL NOT NULL DEFAULT 0,
    cost_total_usd       REAL NOT NULL DEFAULT 0,
    error_type           TEXT,
    error_message        TEXT,
    -- From here on, NULL means "not measured".
    cached_tokens        INTEGER,
    cache_write_tokens   INTEGER,
    content_bytes        INTEGER,
    documents            INTEGER,
    pages                INTEGER,
    audio_seconds        REAL,
    cost_cache_read_usd  REAL,
    cost_cache_write_usd REAL,
    -- Perl leaves these NULL. A table without them still takes events. SQLite cannot
    -- add a column only if it is missing, so on an older table Prepare does that.
    pricing              TEXT,
    end_user             TEXT
);

-- Keep these names: Perl builds any index that it does not find by name.
-- None is unique, because existing tables hold repeated request ids.
CREATE INDEX IF NOT EXISTS usage_events_created_at_idx ON usage_events (created_at);
CREATE INDEX IF NOT EXISTS usage_events_api_key_id_idx ON usage_events (api_key_id);
CREATE INDEX IF NOT EXISTS usage_events_model_idx ON usage_events (model);
CREATE INDEX IF NOT EXISTS usage_events_requested_model_idx ON usage_events (requested_model);
CREATE INDEX IF NOT EXISTS usage_events_request_id_idx ON usage_events (request_id);
