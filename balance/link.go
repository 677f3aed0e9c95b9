package balance

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
)

// Signature is the key of the link that opens a run's page without signing in, for as long as the run is stored.
// It also signs the pipeline and the group, since a database that is restored from a backup gives out run ids again.
func Signature(secret []byte, runID, pipeline, group int64) string {
	mac := hmac.New(sha256.New, secret)
	_, _ = fmt.Fprintf(mac, "run %d of pipeline %d and group %d", runID, pipeline, group)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}
