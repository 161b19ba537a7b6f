-- Version 1. Amounts are in hundred-millionths.

CREATE TABLE accounts (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The total of the account's last ledger entry, so that start-up need not read the ledger.
    spend INTEGER NOT NULL DEFAULT 0 CHECK (spend >= 0),
    rpm INTEGER CHECK (rpm >= 0),
    imported_spend INTEGER
) STRICT;

CREATE TABLE keys (
    sha256 BLOB PRIMARY KEY,
    account INTEGER NOT NULL REFERENCES accounts,
    revoked INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE ledger (
    seq INTEGER PRIMARY KEY,
    account INTEGER NOT NULL REFERENCES accounts,
    -- NULL for a total that an import set.
    id TEXT,
    kind TEXT NOT NULL,
    amount INTEGER NOT NULL CHECK (amount >= 0),
    total INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL DEFAULT (unixepoch()),
    UNIQUE (account, id)
) STRICT;

CREATE TRIGGER ledger_is_not_updated BEFORE UPDATE ON ledger
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;

CREATE TRIGGER ledger_is_not_deleted BEFORE DELETE ON ledger
BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
