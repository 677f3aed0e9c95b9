package balance

import "errors"

// Errors that callers tell apart.
var (
	ErrInvalid     = errors.New("the call isn't valid")
	ErrUnavailable = errors.New("the database is unavailable") // and retrying didn't help
	ErrNeedFiles   = errors.New("a digest isn't enough here; repeat the call with the files")
	ErrMismatch    = errors.New("the nodes of this job disagree")
	ErrTaken       = errors.New("this node of the group is taken")
	ErrTooOld      = errors.New("the other nodes of this job use something that this ptb is too old for; upgrade ptb on this host")
	ErrExpired     = errors.New("this pipeline is older than the 30 days for which ptb keeps who ran what, so it can't be replayed; run a new pipeline")
	ErrShutOut     = errors.New("a newer attempt of this node has taken over its files")
	ErrLostClaims  = errors.New("the database has lost claims that this run made, as after a failover to a replica that was behind; run a new pipeline")
	ErrOutOfTime   = errors.New("files are still pending, no other node is left to run them, and this job's time is nearly up; raise parallel: or the timeout, and run a new pipeline")
	ErrNoCases     = errors.New("this whole run has no test case, so no test ran; check the command's folder, and its filters by name, tag or marker, or set PTB_ALLOW_EMPTY if that is as it should be")
	ErrFailedFast  = errors.New("the run has as many failures as --fail-fast allows")
	// ErrBroken ends a node that would otherwise fail its way through the whole queue.
	ErrBroken = errors.New("three batches in a row failed far faster than expected, so this node looks broken and claims no more")
)
