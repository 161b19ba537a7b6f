-- From version 2 to version 3. Ends are in milliseconds since 1970.

ALTER TABLE accounts ADD COLUMN rpm_until INTEGER CHECK (rpm_until >= 0);
ALTER TABLE accounts ADD COLUMN billing_day INTEGER CHECK (billing_day BETWEEN 1 AND 31);

CREATE TABLE own_limits (
    account INTEGER NOT NULL REFERENCES accounts,
    name TEXT NOT NULL,
    value INTEGER NOT NULL CHECK (value >= 0),
    until INTEGER CHECK (until >= 0),
    PRIMARY KEY (account, name)
) STRICT, WITHOUT ROWID;

-- What a key service or a gateway last gave, as in `store/given.rs`. No decision reads it.
CREATE TABLE given (
    account TEXT PRIMARY KEY,
    terms TEXT NOT NULL
) STRICT, WITHOUT ROWID;
