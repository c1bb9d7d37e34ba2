-- +goose Up

-- One row. Every commit advances it on condition that it is unchanged, which shuts out an old writer.
CREATE TABLE head (
    history   TEXT    NOT NULL,
    epoch     INTEGER NOT NULL,
    seq       INTEGER NOT NULL,
    event_seq INTEGER NOT NULL,
    -- Names the key that seals the values. It is empty until the first server has started.
    key_id    TEXT    NOT NULL
) STRICT;

INSERT INTO head VALUES (lower(hex(randomblob(12))), 0, 0, 0, '');

-- Values are the messages of proto/belay/store, sealed.
CREATE TABLE records (
    kind  INTEGER NOT NULL,
    name  TEXT    NOT NULL,
    value BLOB    NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
    seq   INTEGER PRIMARY KEY,
    value BLOB NOT NULL
) STRICT;
