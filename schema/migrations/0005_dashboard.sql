-- What reports and the dashboard need to show true figures.
ALTER TABLE test_balancing_runs
    ADD COLUMN project_path text, -- these two are as GitLab gave them for the seeding job
    ADD COLUMN project_url  text;

-- An older binary's retry changes only job_id, so the columns that are about one attempt name its job.
ALTER TABLE test_balancing_nodes
    ADD COLUMN entered_at  timestamptz, -- when the first attempt joined
    ADD COLUMN setup       real,        -- the seconds that its job had run before that
    ADD COLUMN beating_job bigint,      -- an attempt that sends heartbeats
    ADD COLUMN ended_job   bigint,      -- an attempt that has said that it ended
    ADD COLUMN ended_as    text;        -- passed, failed or stopped

-- A file is named by the 64-bit FNV-1a hash of its path, so that saving a result looks nothing up.
ALTER TABLE test_balancing_batches
    ADD COLUMN heard_at      timestamptz, -- the last sign of life, while the batch hadn't ended
    ADD COLUMN timed_files   bigint[],    -- the files that a report or the framework timed
    ADD COLUMN timed_seconds real[],      -- and their seconds, in the same order
    ADD COLUMN failed_files  bigint[];

-- The key that signs the links to runs. Changing it ends all links.
CREATE TABLE test_balancing_secret AS SELECT sha256((gen_random_uuid()::text || gen_random_uuid())::bytea) AS link_key;
