-- Cutting files, failing fast, replaying only what failed, and remembering failures.
ALTER TABLE test_balancing_runs
    ADD COLUMN cut        boolean NOT NULL DEFAULT false, -- its nodes may put cases back
    ADD COLUMN commit_sha text,                           -- these two are as the seeding job stated them
    ADD COLUMN ref        text;
CREATE INDEX test_balancing_runs_commit ON test_balancing_runs (job_group_id, commit_sha) WHERE commit_sha IS NOT NULL;

ALTER TABLE test_balancing_nodes
    ADD COLUMN retried_at    timestamptz,                    -- when the newest attempt joined, unless it is the first
    ADD COLUMN resume_from   bigint NOT NULL DEFAULT 0,      -- the oldest job whose results a retry may build on
    ADD COLUMN stopped       text,                           -- why failing fast has stopped the newest attempt
    ADD COLUMN failed_late   boolean NOT NULL DEFAULT false, -- the newest attempt failed in a way that no one batch accounts for
    ADD COLUMN held_until    timestamptz,                    -- when it expects to end the batch in hand
    ADD COLUMN may_cut_until timestamptz;                    -- how long idle nodes wait for it to put something back

ALTER TABLE test_balancing_batches
    ADD COLUMN failures      int NOT NULL DEFAULT 0, -- that count towards failing fast
    ADD COLUMN failed_at     timestamptz,            -- when that count last grew
    ADD COLUMN first_failure text,
    ADD COLUMN remaining     jsonb;                  -- the files and cases that didn't pass; NULL if that is the whole batch

-- Cases that a node put back. A piece is a batch of its own, and may be cut again.
CREATE TABLE test_balancing_pieces (
    run_id     bigint NOT NULL,
    from_node  int NOT NULL,
    from_batch int NOT NULL,
    serial     int NOT NULL, -- counts that batch's pieces, so that a repeated call adds none
    file_id    bigint NOT NULL,
    cases      text[] NOT NULL,
    seconds    double precision NOT NULL, -- the guess of the node that put it back
    node_index int,                       -- NULL: pending
    batch      int,
    PRIMARY KEY (run_id, from_node, from_batch, serial)
);

-- What each part of a cut file took: the part that its first node kept, and each piece.
CREATE TABLE test_balancing_part_times (
    run_id     bigint NOT NULL,
    file_id    bigint NOT NULL,
    node_index int NOT NULL,
    batch      int NOT NULL,
    seconds    double precision NOT NULL,
    doubtful   boolean NOT NULL, -- a case failed in it, so a retry's time replaces this one
    PRIMARY KEY (run_id, file_id, node_index, batch)
);

-- The latest time of each case, only in files that are long enough to be cut.
CREATE TABLE test_balancing_case_timings (
    job_group_id bigint NOT NULL,
    file_id      bigint NOT NULL,
    name         text NOT NULL,
    seconds      real NOT NULL,
    updated_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (job_group_id, file_id, name)
) WITH (fillfactor = 70);

-- A case that failed in a job. It is flaky if it has also passed on that commit. It goes with its run.
CREATE TABLE test_balancing_failures (
    run_id    bigint NOT NULL,
    job_id    bigint NOT NULL,
    file_id   bigint NOT NULL,
    name      text NOT NULL,
    flaky     boolean NOT NULL,
    message   text NOT NULL,
    failed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run_id, job_id, file_id, name)
);
