-- Access tokens. Insert a row to issue one, and delete the row to revoke it.
-- Proxies read the view token_auth and listen on the channel token_auth; their
-- role needs only:  GRANT SELECT ON token_auth TO <role>;
--
-- This script creates the schema, or upgrades it while it is in use. It is a single
-- statement, and so one transaction however it is run. It can be applied again.

DO $script$
DECLARE
    here      CONSTANT text := quote_ident(current_schema());
    old_table regclass;
    old_view  regclass;
    options   text;
    writers   text;
BEGIN

PERFORM pg_advisory_xact_lock(hashtext('tollgate: token schema'));
old_table := to_regclass(here || '.access_tokens');
old_view := to_regclass(here || '.token_auth');

-- A schema that is current is left alone, and no lock is taken on it.
IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = old_view AND attname = 'models_expire_at')
    AND 5 = (SELECT count(*) FROM pg_trigger WHERE tgrelid = old_table AND tgname IN ('access_tokens_deleted',
        'access_tokens_updated', 'access_tokens_truncated', 'access_tokens_model_set', 'access_tokens_models_set'))
    AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = old_table AND tgname = 'access_tokens_updated' AND tgnewtable = 'new_rows')
THEN
    RETURN;
END IF;

IF pg_get_viewdef(old_view) ~ '\m(WHERE|JOIN)\M' THEN
    RAISE EXCEPTION 'the view token_auth has conditions of its own, and replacing it could admit more tokens'
        USING HINT = 'Apply a copy of this script that has those conditions in its view, and lacks this check.';
END IF;

-- Lookups and writers queue up behind a request for an exclusive lock. So each
-- request is given up after a moment, and made again after they have had their turn.
IF old_table IS NOT NULL THEN
    LOCK access_tokens IN SHARE UPDATE EXCLUSIVE MODE; -- ends an autovacuum, and holds nobody up
    DECLARE
        callers_timeout CONSTANT text := current_setting('lock_timeout');
        give_up_at      CONSTANT timestamptz := clock_timestamp() + '1 minute';
    BEGIN
        SET LOCAL lock_timeout = '200ms';
        LOOP
            BEGIN
                IF old_view IS NOT NULL THEN
                    LOCK token_auth; -- before the table, as a lookup does
                END IF;
                LOCK access_tokens;
                EXIT;
            EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                IF clock_timestamp() > give_up_at THEN
                    RAISE EXCEPTION 'access_tokens was not upgraded: other transactions have held it for a minute';
                END IF;
                PERFORM pg_sleep(0.8);
            END;
        END LOOP;
        PERFORM set_config('lock_timeout', callers_timeout, true);
    END;
END IF;

CREATE TABLE IF NOT EXISTS access_tokens (
    -- encode(sha256(token), 'hex'). The token itself is stored nowhere.
    token_hash text PRIMARY KEY CHECK (token_hash ~ '^[0-9a-f]+$' AND length(token_hash) = 64),
    model      text NOT NULL CHECK (model <> ''), -- a plain name, even with a * in it
    provider   text,
    key_id     text, -- whom to bill
    expires_at timestamptz NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- No row is read or written here. If the table has a column of the user's own by one
-- of these names, the upgrade fails, and does not give that column a new meaning.
IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = old_table AND attname = 'token_hint') THEN
    ALTER TABLE access_tokens
        ADD COLUMN models     text[], -- names and patterns; NULL for a token of just model
        ADD COLUMN token_id   uuid,   -- not secret; an older row gets one when it is first listed
        ADD COLUMN token_name text,
        ADD COLUMN token_hint text,   -- the token's last four characters
        ADD CONSTRAINT access_tokens_models_check CHECK (models IS NULL OR
            cardinality(models) > 0 AND array_ndims(models) = 1 AND ('' <> ALL (models)) IS TRUE) NOT VALID;
    ALTER TABLE access_tokens ALTER COLUMN token_id SET DEFAULT gen_random_uuid();

    -- Setting models sets model to the first name or, failing that, the first pattern.
    -- Setting model alone leaves the token with just that model.
    CREATE OR REPLACE FUNCTION access_tokens_keep_models() RETURNS trigger
    LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_NAME = 'access_tokens_model_set' THEN
            NEW.models := NULL;
        ELSE
            NEW.model := (SELECT entry FROM unnest(NEW.models) WITH ORDINALITY AS list(entry, place)
                ORDER BY strpos(entry, '*') > 0, place LIMIT 1);
        END IF;
        RETURN NEW;
    END
    $$;
END IF;

-- These two fire in the order of their names.
IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = old_table AND tgname = 'access_tokens_model_set') THEN
    CREATE TRIGGER access_tokens_model_set BEFORE UPDATE OF model ON access_tokens
        FOR EACH ROW WHEN (NEW.models = OLD.models) EXECUTE FUNCTION access_tokens_keep_models();
END IF;
IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = old_table AND tgname = 'access_tokens_models_set') THEN
    CREATE TRIGGER access_tokens_models_set BEFORE INSERT OR UPDATE OF models ON access_tokens
        FOR EACH ROW WHEN (NEW.models IS NOT NULL) EXECUTE FUNCTION access_tokens_keep_models();
END IF;

-- A reader that knows only model would take a pattern for the default model. So a
-- token of patterns alone has no expires_at here, and such a reader never finds it.
-- PostgreSQL writes through a plain view of one table, but not through a subquery.
options := (SELECT array_to_string(reloptions, ', ') FROM pg_class WHERE oid = old_view);
CREATE OR REPLACE VIEW token_auth AS
    SELECT token_hash, model, provider, key_id,
        CASE WHEN models IS NULL OR strpos(model, '*') = 0 THEN expires_at END AS expires_at,
        models, expires_at AS models_expire_at
    FROM (SELECT * FROM access_tokens) AS tokens;
IF options <> '' THEN -- such as security_invoker, which replacing a view resets
    EXECUTE format('ALTER VIEW token_auth SET (%s)', options);
END IF;

-- A payload of sha256:<hash> evicts one token from every cache, and any other
-- payload evicts all. New and expired tokens are in no cache, and need neither.
CREATE OR REPLACE FUNCTION access_tokens_notify() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT int := 500; -- beyond this many tokens, all are evicted at once
    hashes text[];
BEGIN
    IF TG_OP = 'DELETE' THEN
        hashes := ARRAY(SELECT token_hash FROM old_rows WHERE expires_at > now() LIMIT most + 1);
    ELSIF TG_OP = 'UPDATE' AND current_setting('tollgate.assigning_ids', true) IS DISTINCT FROM 'on' THEN
        hashes := ARRAY((SELECT token_hash FROM old_rows WHERE expires_at > now() LIMIT most + 1)
            UNION (SELECT token_hash FROM new_rows WHERE expires_at > now() LIMIT most + 1));
    END IF;
    IF TG_OP = 'TRUNCATE' OR cardinality(hashes) > most THEN
        PERFORM pg_notify('token_auth', '');
    ELSE
        PERFORM pg_notify('token_auth', 'sha256:' || hash) FROM unnest(hashes) AS hash;
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER access_tokens_deleted AFTER DELETE ON access_tokens
    REFERENCING OLD TABLE AS old_rows
    FOR EACH STATEMENT EXECUTE FUNCTION access_tokens_notify();

CREATE OR REPLACE TRIGGER access_tokens_updated AFTER UPDATE ON access_tokens
    REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
    FOR EACH STATEMENT EXECUTE FUNCTION access_tokens_notify();

CREATE OR REPLACE TRIGGER access_tokens_truncated AFTER TRUNCATE ON access_tokens
    FOR EACH STATEMENT EXECUTE FUNCTION access_tokens_notify();

-- Building an index here holds everyone up, so it is done only for a small table.
-- Lookups need neither index. pg.Admin.Migrate builds them for a table of any size.
IF pg_relation_size('access_tokens') <= 2 * 1024 * 1024 THEN
    CREATE UNIQUE INDEX IF NOT EXISTS access_tokens_token_id_idx ON access_tokens (token_id) WHERE token_id IS NOT NULL;
    CREATE INDEX IF NOT EXISTS access_tokens_key_tree_idx ON access_tokens (key_id text_pattern_ops);
ELSE
    RAISE NOTICE 'access_tokens is too large to index here: run Migrate, or this script''s two CREATE INDEX with CONCURRENTLY';
END IF;

-- Whoever can write to the table can issue tokens. On a new table, only default
-- privileges can have given that right, and it is taken back. An older table keeps
-- its grants, whose holders are named.
writers := (SELECT string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ')
    FROM pg_class, aclexplode(relacl)
    WHERE oid = 'access_tokens'::regclass AND grantee <> relowner AND privilege_type IN ('INSERT', 'UPDATE', 'TRIGGER'));
IF writers IS NOT NULL AND old_table IS NULL THEN
    EXECUTE format('REVOKE INSERT, UPDATE, TRIGGER ON access_tokens FROM %s', writers);
    RAISE WARNING 'default privileges would have let % issue tokens, and were revoked on access_tokens', writers
        USING HINT = 'GRANT SELECT, INSERT, UPDATE, DELETE ON access_tokens to the role that is to manage tokens.';
ELSIF writers IS NOT NULL THEN
    RAISE WARNING 'beside the owner of access_tokens, these roles can issue tokens: %', writers;
END IF;

PERFORM pg_notify('token_auth', 'upgraded'); -- running proxies read the new columns from now on

END
$script$;
