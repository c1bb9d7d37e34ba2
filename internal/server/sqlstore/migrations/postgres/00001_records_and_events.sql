-- +goose Up

-- One row. Every commit advances it on condition that it is unchanged, which shuts out an old writer.
CREATE TABLE belay_head (
    history   text   NOT NULL,
    epoch     bigint NOT NULL,
    seq       bigint NOT NULL,
    event_seq bigint NOT NULL,
    -- Names the key that seals the values. It is empty until the first server has started.
    key_id    text   NOT NULL
);

INSERT INTO belay_head VALUES (left(md5(gen_random_uuid()::text), 24), 0, 0, 0, '');

-- Values are the messages of proto/belay/store, sealed.
CREATE TABLE belay_records (
    kind  integer NOT NULL,
    name  bytea   NOT NULL,
    value bytea   NOT NULL,
    PRIMARY KEY (kind, name)
);

CREATE TABLE belay_events (
    seq   bigint PRIMARY KEY,
    value bytea NOT NULL
);

-- One row: which server process leads, and until when by the database's clock.
CREATE TABLE belay_lease (
    holder     text        NOT NULL,
    address    text        NOT NULL,
    expires_at timestamptz NOT NULL
);

INSERT INTO belay_lease VALUES ('', '', '-infinity');

-- Where servers have lately been, for their clients to try.
CREATE TABLE belay_servers (
    address text PRIMARY KEY,
    seen_at timestamptz NOT NULL
);
