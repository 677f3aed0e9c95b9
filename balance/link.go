package balance

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Link opens one run's page without signing in, for as long as the run is stored.
type Link struct {
	Run       int64
	Signature string
}

// newLink also signs the pipeline and the group, since a database that is restored from a backup gives out run ids again.
func newLink(key []byte, run, pipeline, group int64) Link {
	mac := hmac.New(sha256.New, key)
	_, _ = fmt.Fprintf(mac, "run %d of pipeline %d and group %d", run, pipeline, group)
	return Link{Run: run, Signature: base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])}
}

// Signed reports whether a link was made for a run that is still stored.
func (s *Store) Signed(ctx context.Context, link Link) (signed bool, err error) {
	err = s.once(ctx, reading(func(ctx context.Context, r reader) error {
		var key []byte
		var pipeline, group int64
		rows := r.query(ctx, "SELECT link_key, pipeline_id, job_group_id FROM test_balancing_secret, test_balancing_runs r WHERE id = $1 AND "+unexpired, link.Run)
		_, err := pgx.ForEachRow(rows, []any{&key, &pipeline, &group}, func() error {
			signed = hmac.Equal([]byte(link.Signature), []byte(newLink(key, link.Run, pipeline, group).Signature))
			return nil
		})
		return err
	}))
	return signed, err
}
