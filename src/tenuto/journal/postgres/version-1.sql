CREATE SCHEMA IF NOT EXISTS tenuto;

CREATE TABLE tenuto.format (version integer NOT NULL);
INSERT INTO tenuto.format VALUES (1);

CREATE TABLE tenuto.conversations (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    heading bytea NOT NULL DEFAULT '{}',
    last_seq integer NOT NULL DEFAULT 0,
    updated float8 NOT NULL DEFAULT 0,
    token bigint,                           -- The present writer's. Every write checks it.
    owner bigint,                           -- The advisory lock that the writer's process holds.
    claimed timestamptz,
    in_fleet boolean NOT NULL DEFAULT false,  -- The writer gives way to a higher rank.
    rank bigint[] NOT NULL DEFAULT '{}'     -- The highest so far.
) WITH (fillfactor = 70);

CREATE TABLE tenuto.events (
    conversation bigint NOT NULL,
    seq integer NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (conversation, seq)
);

CREATE TABLE tenuto.outputs (
    conversation bigint NOT NULL REFERENCES tenuto.conversations ON DELETE CASCADE,
    name text NOT NULL,
    version bigint NOT NULL,
    parts integer NOT NULL,
    PRIMARY KEY (conversation, name)
);

CREATE TABLE tenuto.output_parts (
    conversation bigint NOT NULL REFERENCES tenuto.conversations ON DELETE CASCADE,
    version bigint NOT NULL,
    part integer NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (conversation, version, part)
);

CREATE TABLE tenuto.mail (
    conversation bigint NOT NULL REFERENCES tenuto.conversations ON DELETE CASCADE,
    id bigint GENERATED ALWAYS AS IDENTITY,
    nonce bigint NOT NULL UNIQUE,           -- Makes a repeated send harmless.
    kind text NOT NULL,
    text text NOT NULL,
    PRIMARY KEY (conversation, id)
);

CREATE TABLE tenuto.batches (
    id bigint PRIMARY KEY,
    cap float8,
    taken float8 NOT NULL DEFAULT 0,        -- The sum of its submissions' `held`.
    running integer NOT NULL DEFAULT 0,     -- Submissions that hold money and have no result.
    finished integer NOT NULL DEFAULT 0
);

CREATE TABLE tenuto.submissions (
    conversation bigint PRIMARY KEY REFERENCES tenuto.conversations ON DELETE CASCADE,
    batch bigint NOT NULL REFERENCES tenuto.batches,
    request bytea NOT NULL,
    digest text NOT NULL,                   -- Of its prompt and workspace.
    held float8,                            -- What it may spend in all; with a result, what it did spend.
    result bytea,
    place integer                           -- Its number in the order of the batch's results.
);
CREATE INDEX ON tenuto.submissions (batch, place);

-- After a restart, writers get a moment to take their locks again.
CREATE FUNCTION tenuto.is_live(owner bigint, claimed timestamptz) RETURNS boolean LANGUAGE sql AS $$
    SELECT owner IS NOT NULL AND (
        claimed < pg_postmaster_start_time() AND now() < pg_postmaster_start_time() + interval '5 s'
        OR EXISTS (
            SELECT FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = owner
        )
    )
$$;
