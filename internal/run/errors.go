package run

import (
	"errors"
	"fmt"
)

// Code says what kind of error a call of a coordinator met.
type Code string

// The codes.
const (
	Invalid         Code = "invalid"
	Unauthenticated Code = "unauthenticated"
	Forbidden       Code = "forbidden"
	TooLarge        Code = "too_large"
	NeedFiles       Code = "need_files" // the join must be repeated with the files in place of their digest
	Mismatch        Code = "mismatch"
	Taken           Code = "taken"
	Expired         Code = "expired"
	ShutOut         Code = "shut_out"
	OutOfTime       Code = "out_of_time"
	BrokenNode      Code = "broken"
	FailedFast      Code = "failed_fast"
	NoCases         Code = "no_cases"
	LostClaims      Code = "lost_claims"
	Busy            Code = "busy"
	Unavailable     Code = "unavailable"
	Internal        Code = "internal"
	NoRoute         Code = "no_route" // something answered, but doesn't know the call
)

// Outage reports whether the error is the fault of ptb's servers, and not of the job or its settings.
func (c Code) Outage() bool { return c == Busy || c == Unavailable || c == LostClaims || c == Internal }

// Error is an error with a code. Its message is for the job's log.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	cause   error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// Errorf is fmt.Errorf with a code.
func Errorf(code Code, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{code, cause.Error(), cause}
}

// CodeOf finds an error's code. It is empty for nil, and for an error that has none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// The errors that any coordinator gives in the same words.
var (
	ErrNeedFiles = Errorf(NeedFiles, "a digest isn't enough here; repeat the call with the files")
	ErrShutOut   = Errorf(ShutOut, "a newer attempt of this node has taken over its files")
	ErrOutOfTime = Errorf(OutOfTime, "files are still pending, no other node is left to run them, and this job's time is nearly up; raise parallel: or the timeout, and run a new pipeline")
	ErrNoCases   = Errorf(NoCases, "this whole run has no test case, so no test ran; check the command's folder, and its filters by name, tag or marker, or set PTB_ALLOW_EMPTY if that is as it should be")
	// ErrBrokenNode ends a node that would otherwise fail its way through the whole queue.
	ErrBrokenNode = Errorf(BrokenNode, "three batches in a row failed far faster than expected, so this node looks broken and claims no more")
)
