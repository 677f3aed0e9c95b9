-- Binaries of different versions no longer share a run, so the database needn't tell them apart.
DROP TRIGGER refuse_old_binary ON test_balancing_nodes;
DROP FUNCTION test_balancing_refuse_old_binary;
ALTER TABLE test_balancing_runs DROP COLUMN oldest_protocol;

-- Version 0.1.0 deleted runs without these rows. They now go with their run.
DELETE FROM test_balancing_pieces WHERE NOT EXISTS (SELECT FROM test_balancing_runs WHERE id = run_id);
DELETE FROM test_balancing_part_times WHERE NOT EXISTS (SELECT FROM test_balancing_runs WHERE id = run_id);
DELETE FROM test_balancing_failures WHERE NOT EXISTS (SELECT FROM test_balancing_runs WHERE id = run_id);

-- These sum up the batches that the node's newest attempt has finished. Work is in guessed seconds.
ALTER TABLE test_balancing_nodes
    ADD COLUMN done_batches        int NOT NULL DEFAULT 0,
    ADD COLUMN done_work           double precision NOT NULL DEFAULT 0,
    ADD COLUMN done_seconds        double precision NOT NULL DEFAULT 0,
    ADD COLUMN first_work          double precision NOT NULL DEFAULT 0, -- of the first of them
    ADD COLUMN first_seconds       double precision NOT NULL DEFAULT 0,
    ADD COLUMN last_work           double precision NOT NULL DEFAULT 0, -- of the latest
    ADD COLUMN last_seconds        double precision NOT NULL DEFAULT 0,
    ADD COLUMN startup_seconds     double precision NOT NULL DEFAULT 0, -- the least that one took beyond its files
    ADD COLUMN boot_seconds        double precision NOT NULL DEFAULT 0, -- what a warm process took to start
    ADD COLUMN warm                boolean NOT NULL DEFAULT false,      -- the process stayed after the latest
    ADD COLUMN overlapped          boolean NOT NULL DEFAULT false,      -- the files of one ran at the same time
    ADD COLUMN fast_failed_batches int NOT NULL DEFAULT 0,              -- the latest ones in a row that failed far faster than expected
    ADD COLUMN fast_failed_files   int NOT NULL DEFAULT 0,
    ADD COLUMN fast_failed_work    double precision NOT NULL DEFAULT 0;

-- Version 0.1.0 stored only the first eight numbers.
UPDATE test_balancing_nodes SET
    done_batches = record[1], done_work = record[2], done_seconds = record[3],
    first_work = record[4], first_seconds = record[5], last_work = record[6], last_seconds = record[7],
    startup_seconds = record[8], fast_failed_batches = coalesce(record[9], 0),
    fast_failed_files = coalesce(record[10], 0), fast_failed_work = coalesce(record[11], 0),
    warm = coalesce(record[12] > 0, false), overlapped = coalesce(record[13] > 0, false), boot_seconds = coalesce(record[14], 0)
WHERE record IS NOT NULL;

-- From now on ended_as is of the newest attempt, and a retry clears it.
UPDATE test_balancing_nodes SET ended_as = NULL WHERE ended_job <> job_id;
ALTER TABLE test_balancing_nodes DROP COLUMN record, DROP COLUMN protocol, DROP COLUMN beating_job, DROP COLUMN ended_job;

ALTER TABLE test_balancing_batches
    ADD COLUMN piece        boolean NOT NULL DEFAULT false, -- it is cases of one file that a node put back
    ADD COLUMN carried_over boolean NOT NULL DEFAULT false; -- it didn't run, since an earlier attempt had passed it
UPDATE test_balancing_batches SET piece = true, files = 1 WHERE files = 0;
UPDATE test_balancing_batches SET carried_over = true WHERE took = 0 AND expected = 0 AND exit_code = 0;

-- Versions 0.1.0 and 0.2.0 refuse a schema by this column. Later ones refuse any that is newer than their own.
UPDATE test_balancing_schema SET oldest_reader = 6;
