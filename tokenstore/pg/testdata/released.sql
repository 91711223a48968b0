-- Access tokens. Insert a row to issue one, and delete the row to revoke it.
-- Proxies read the view token_auth and listen on the channel token_auth; their
-- role needs only:  GRANT SELECT ON token_auth TO <role>;

CREATE TABLE IF NOT EXISTS access_tokens (
    -- encode(sha256(token), 'hex'). The token itself is stored nowhere.
    token_hash text PRIMARY KEY CHECK (token_hash ~ '^[0-9a-f]+$' AND length(token_hash) = 64),
    model      text NOT NULL CHECK (model <> ''),
    provider   text,
    key_id     text, -- whom to bill
    expires_at timestamptz NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- PostgreSQL writes through a plain view of one table, but not through a subquery.
CREATE OR REPLACE VIEW token_auth AS
    SELECT token_hash, model, provider, key_id, expires_at
    FROM (SELECT * FROM access_tokens) AS tokens;

-- A payload of sha256:<hash> evicts one token from every cache, and any other
-- payload evicts all. New and expired tokens are in no cache, and need neither.
CREATE OR REPLACE FUNCTION access_tokens_notify() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    live text[];
BEGIN
    IF TG_OP = 'DELETE' THEN
        live := ARRAY(SELECT token_hash FROM old_rows WHERE expires_at > now() LIMIT 2);
        IF cardinality(live) = 1 THEN
            PERFORM pg_notify('token_auth', 'sha256:' || live[1]);
        ELSIF cardinality(live) > 1 THEN
            PERFORM pg_notify('token_auth', '');
        END IF;
    ELSIF TG_OP = 'TRUNCATE' THEN
        PERFORM pg_notify('token_auth', '');
    ELSIF EXISTS (SELECT FROM old_rows) THEN
        PERFORM pg_notify('token_auth', '');
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER access_tokens_deleted AFTER DELETE ON access_tokens
    REFERENCING OLD TABLE AS old_rows
    FOR EACH STATEMENT EXECUTE FUNCTION access_tokens_notify();

CREATE OR REPLACE TRIGGER access_tokens_updated AFTER UPDATE ON access_tokens
    REFERENCING OLD TABLE AS old_rows
    FOR EACH STATEMENT EXECUTE FUNCTION access_tokens_notify();

CREATE OR REPLACE TRIGGER access_tokens_truncated AFTER TRUNCATE ON access_tokens
    FOR EACH STATEMENT EXECUTE FUNCTION access_tokens_notify();
