-- One row for each request. The Perl usage store works on the same table.
CREATE TABLE IF NOT EXISTS usage_events (
    id                   bigserial PRIMARY KEY,
    created_at           timestamptz NOT NULL DEFAULT now(),
    request_id           text,
    api_format           text,
    endpoint             text,
    api_key_id           text,
    provider             text,
    engine               text,
    model                text,
    requested_model      text,
    node_id              text,
    route_url            text,
    status_code          integer,
    ok                   boolean NOT NULL DEFAULT false,
    duration_ms          integer,
    input_tokens         bigint NOT NULL DEFAULT 0,
    output_tokens        bigint NOT NULL DEFAULT 0,
    total_tokens         bigint NOT NULL DEFAULT 0,
    tool_calls           bigint NOT NULL DEFAULT 0,
    cost_input_usd       double precision NOT NULL DEFAULT 0,
    cost_output_usd      double precision NOT NULL DEFAULT 0,
    cost_total_usd       double precision NOT NULL DEFAULT 0,
    error_type           text,
    error_message        text,
    -- From here on, NULL means "not measured".
    cached_tokens        bigint,
    cache_write_tokens   bigint,
    content_bytes        bigint,
    documents            bigint,
    pages                bigint,
    audio_seconds        double precision,
    cost_cache_read_usd  double precision,
    cost_cache_write_usd double precision,
    -- Perl leaves these NULL. A table without them still takes events.
    pricing              text,
    end_user             text
);

-- For a table that was made without them.
ALTER TABLE usage_events ADD COLUMN IF NOT EXISTS pricing text;
ALTER TABLE usage_events ADD COLUMN IF NOT EXISTS end_user text;

-- Keep these names: Perl builds any index that it does not find by name.
-- None is unique, because existing tables hold repeated request ids.
CREATE INDEX IF NOT EXISTS usage_events_created_at_idx ON usage_events (created_at);
CREATE INDEX IF NOT EXISTS usage_events_api_key_id_idx ON usage_events (api_key_id);
CREATE INDEX IF NOT EXISTS usage_events_model_idx ON usage_events (model);
CREATE INDEX IF NOT EXISTS usage_events_requested_model_idx ON usage_events (requested_model);
CREATE INDEX IF NOT EXISTS usage_events_request_id_idx ON usage_events (request_id);
