-- A framework's own account of a file includes time that a report leaves out, so the two kinds are never averaged.
ALTER TABLE test_balancing_runs
    ADD COLUMN accounted       boolean NOT NULL DEFAULT false, -- a framework accounts for its files
    ADD COLUMN prior_restarted boolean NOT NULL DEFAULT false; -- the group's last such run started a process for each batch

ALTER TABLE test_balancing_timings
    ADD COLUMN accounted boolean NOT NULL DEFAULT false; -- the seconds are a framework's account, and not a report's
