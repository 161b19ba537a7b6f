-- From version 1 to version 2. A new file takes this step too.

ALTER TABLE accounts ADD COLUMN plan TEXT;

-- For listing an account's keys and entries.
CREATE INDEX keys_by_account ON keys (account);
CREATE INDEX ledger_by_account ON ledger (account);
