-- +goose Up

-- The pieces of uploaded archives, sealed. They are written outside commits, and count for nothing until a
-- record names their blob.
CREATE TABLE chunks (
    blob  TEXT    NOT NULL,
    seq   INTEGER NOT NULL,
    value BLOB    NOT NULL,
    PRIMARY KEY (blob, seq)
) STRICT;
