-- +goose Up

-- The pieces of uploaded archives, sealed. They are written outside commits, and count for nothing until a
-- record names their blob.
CREATE TABLE belay_chunks (
    blob  text    NOT NULL,
    seq   integer NOT NULL,
    value bytea   NOT NULL,
    PRIMARY KEY (blob, seq)
);

-- What is encrypted does not compress.
ALTER TABLE belay_chunks ALTER value SET STORAGE EXTERNAL;
