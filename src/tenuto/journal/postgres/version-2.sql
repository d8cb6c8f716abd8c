-- From format 1 to 2: the accounts of shared cost caps, and jobs that wait.

CREATE TABLE tenuto.accounts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    period float8 NOT NULL,                 -- Seconds. Infinity for a batch, which is named by its id.
    spent float8 NOT NULL DEFAULT 0,        -- The sum of its charges within the period.
    UNIQUE (name, period)
) WITH (fillfactor = 50);

CREATE TABLE tenuto.charges (account bigint NOT NULL, time timestamptz NOT NULL, amount float8 NOT NULL);
CREATE INDEX ON tenuto.charges (account, time);

CREATE TABLE tenuto.holds (
    holder bigint PRIMARY KEY,
    account bigint NOT NULL,
    owner bigint NOT NULL,                  -- The advisory lock that the run's process holds.
    number integer NOT NULL,                -- Of the holder's last entry.
    time timestamptz NOT NULL,
    held float8 NOT NULL,
    if_lost float8 NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX ON tenuto.holds (account);

INSERT INTO tenuto.accounts (name, period, spent)
SELECT id::text, 'Infinity', taken - coalesce(
    (SELECT sum(held) FROM tenuto.submissions WHERE batch = b.id AND result IS NULL), 0
) FROM tenuto.batches AS b;
UPDATE tenuto.submissions SET held = NULL WHERE result IS NULL;
UPDATE tenuto.batches SET running = 0;
ALTER TABLE tenuto.batches DROP COLUMN taken;
ALTER TABLE tenuto.submissions RENAME held TO counted;  -- Its cost when it last ended.
ALTER TABLE tenuto.submissions
    ADD admitted boolean NOT NULL DEFAULT false,  -- It runs under its batch's cap, and counts in `running`.
    ADD queue text,
    ADD heartbeat float8,
    ADD due timestamptz,                    -- From then on, a worker of its queue starts it again.
    ADD answers bytea,                      -- For its waiting calls,
    ADD answers_seq integer;                -- as long as this is the conversation's last event.
CREATE INDEX ON tenuto.submissions (queue, due) WHERE due IS NOT NULL;

CREATE FUNCTION tenuto.charge(key bigint, at timestamptz, amount float8) RETURNS void LANGUAGE sql AS $$
    WITH account AS (UPDATE tenuto.accounts SET spent = spent + amount WHERE id = key AND amount > 0 RETURNING *)
    INSERT INTO tenuto.charges SELECT id, at, amount FROM account WHERE period < 'Infinity'
$$;

-- One run's entry in an account. sqlite/ledger.py has the same rules.
CREATE FUNCTION tenuto.post(
    _name text, _period float8, _cap float8, _holder bigint, _owner bigint, _number integer,
    _charge float8, _hold float8, _if_lost float8, _stale float8, OUT granted float8, OUT wait boolean
) LANGUAGE plpgsql AS $$
DECLARE
    key bigint;
    before tenuto.holds;
    lost tenuto.holds;
    kept float8;
    free float8;
BEGIN
    -- The account's row lock puts all of its entries in one order.
    SELECT id INTO key FROM tenuto.accounts WHERE (name, period) = (_name, _period) FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        INSERT INTO tenuto.accounts (name, period) VALUES (_name, _period)
        ON CONFLICT (name, period) DO UPDATE SET name = excluded.name RETURNING id INTO key;
    END IF;
    DELETE FROM tenuto.holds WHERE holder = _holder RETURNING * INTO before;
    IF before.number = _number THEN
        _charge := 0;  -- It was sent again, because its acknowledgement was lost.
    END IF;
    PERFORM tenuto.charge(key, now(), _charge);
    kept := greatest(coalesce(before.held, 0) - _charge, 0);
    granted := _hold;
    wait := false;
    IF _hold > kept THEN
        FOR lost IN
            WITH owners AS MATERIALIZED (
                SELECT owner, tenuto.is_live(owner, max(time)) AS live
                FROM tenuto.holds WHERE account = key GROUP BY owner
            )
            DELETE FROM tenuto.holds AS h USING owners
            WHERE h.account = key AND h.owner = owners.owner
                AND (NOT live OR h.time < now() - make_interval(secs => _stale))
            RETURNING h.*
        LOOP
            PERFORM tenuto.charge(key, lost.time, lost.if_lost);
        END LOOP;
        IF _period < 'Infinity' THEN
            WITH old AS (
                DELETE FROM tenuto.charges
                WHERE account = key AND time <= now() - make_interval(secs => least(_period, 3e9)) RETURNING amount
            )
            UPDATE tenuto.accounts SET spent = greatest(spent - (SELECT sum(amount) FROM old), 0)
            WHERE id = key AND EXISTS (SELECT FROM old);
        END IF;
        SELECT _cap - (SELECT spent FROM tenuto.accounts WHERE id = key) - coalesce(sum(held), 0),
            coalesce(bool_or(if_lost > 0), false)
        INTO free, wait FROM tenuto.holds WHERE account = key;
        wait := wait AND free < _hold;
        granted := CASE WHEN wait THEN kept ELSE least(_hold, greatest(free, kept)) END;
    END IF;
    INSERT INTO tenuto.holds VALUES (
        _holder, key, _owner, _number, now(), granted,
        least(CASE WHEN wait THEN coalesce(before.if_lost, 0) ELSE _if_lost END, granted)
    );
END
$$;

UPDATE tenuto.format SET version = 2;
