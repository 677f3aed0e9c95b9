package balance

import (
	"context"
	"hash/fnv"

	"gitlab.com/ptb-ci/ptb/balance/policy"
)

// FileKey stands for a path in the measurements that are kept with each batch.
type FileKey int64

// KeyOf is a path's key.
func KeyOf(path string) FileKey {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(path))
	return FileKey(hash.Sum64())
}

// FileTimes is what a report, or the framework, said of the files of one attempt at a batch.
type FileTimes struct {
	Run, Job    int64
	Node, Batch int
	Files       []FileKey
	Seconds     []float32 // of each of Files
	Failed      []FileKey
}

// timesToKeep has the columns timed_files, timed_seconds and failed_files. It keeps nothing of a report that
// names more files than the batch has, or that gives one more time than the whole batch took.
func timesToKeep(b policy.Finished, batchFiles int) (files []int64, seconds []float32, failed []int64) {
	if len(b.Report) > max(1, batchFiles) { // a piece counts as no file
		return nil, nil, nil
	}
	for path, f := range b.Report {
		key := int64(KeyOf(path))
		if f.Failed {
			failed = append(failed, key)
		}
		if f.Seconds <= b.Took+0.01 { // reports round
			files, seconds = append(files, key), append(seconds, float32(f.Seconds))
		}
	}
	return files, seconds, failed
}

const fileTimesSQL = `
	SELECT run_id, job_id, node_index, number, timed_files, timed_seconds, failed_files FROM test_balancing_batches
	WHERE coalesce(timed_files, failed_files) IS NOT NULL AND `

// FileTimes reads what was measured in the given runs.
func (s *Store) FileTimes(ctx context.Context, runs []int64) (times []FileTimes, err error) {
	err = s.once(ctx, reading(func(ctx context.Context, r reader) error {
		times, err = structs[FileTimes](r.query(ctx, fileTimesSQL+"run_id = ANY ($1) ORDER BY run_id, job_id, number", runs))
		return err
	}))
	return times, err
}
