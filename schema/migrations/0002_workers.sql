-- Calls keep nothing in memory, so a node's row holds all that the next call needs.
-- Binaries of schema 1 keep working: they leave these columns at their defaults.
ALTER TABLE test_balancing_nodes
    ADD COLUMN job_name   text,                    -- only a retry of this job may take the node over
    ADD COLUMN worker     text,                    -- tells a repeated join from a second `ptb queue` in one job
    ADD COLUMN timings_id bigint,                  -- the row of job_groups that the node teaches
    ADD COLUMN protocol   int NOT NULL DEFAULT 1;  -- of the binary that first joined

ALTER TABLE test_balancing_runs
    ADD COLUMN oldest_protocol int NOT NULL DEFAULT 1, -- that a binary must speak to join
    ADD COLUMN dir             text,                   -- that the files are relative to, if the first node said
    ADD COLUMN prior_per_file  double precision NOT NULL DEFAULT 0, -- the part of each guess that reports leave out of every file
    ADD COLUMN stride          int NOT NULL DEFAULT 0; -- how many priorities each node's share has, if the queue was dealt

ALTER TABLE test_balancing_batches
    ADD COLUMN no_cases boolean NOT NULL DEFAULT false, -- its reports were read, and had no test case
    ADD COLUMN unreported double precision;             -- the seconds that its reports don't explain, if that is known

ALTER TABLE test_balancing_timings
    ADD COLUMN hidden    double precision NOT NULL DEFAULT 0, -- what this file alone takes beyond its reports
    ADD COLUMN taught_by bigint[];                            -- the groups that have run it; NULL if it was only imported

-- A binary of protocol 1 doesn't read oldest_protocol, so the database refuses its join.
CREATE FUNCTION test_balancing_refuse_old_binary() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT oldest_protocol FROM test_balancing_runs WHERE id = NEW.run_id) > NEW.protocol THEN
        RAISE 'the other nodes of this job use something that this ptb is too old for; upgrade ptb on this host';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER refuse_old_binary BEFORE INSERT ON test_balancing_nodes
    FOR EACH ROW WHEN (NEW.protocol = 1) EXECUTE FUNCTION test_balancing_refuse_old_binary();
