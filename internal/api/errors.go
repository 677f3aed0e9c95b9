package api

import (
	"errors"
	"fmt"
	"net/http"

	"gitlab.com/ptb-ci/ptb/balance"
)

// Code says what kind of error a call met.
type Code string

// The codes.
const (
	Invalid         Code = "invalid"
	Unauthenticated Code = "unauthenticated"
	Forbidden       Code = "forbidden"
	TooLarge        Code = "too_large"
	NeedFiles       Code = "need_files"
	Mismatch        Code = "mismatch"
	Taken           Code = "taken"
	Expired         Code = "expired"
	ShutOut         Code = "shut_out"
	OutOfTime       Code = "out_of_time"
	Broken          Code = "broken"
	FailedFast      Code = "failed_fast"
	NoCases         Code = "no_cases"
	LostClaims      Code = "lost_claims"
	Busy            Code = "busy"
	Unavailable     Code = "unavailable"
	Internal        Code = "internal"
	// NoRoute is the client's own: something answered, but doesn't know the call.
	NoRoute Code = "no_route"
)

// kinds has each code's status, and the error of package balance that it stands for.
var kinds = []struct {
	code   Code
	status int
	cause  error
}{
	{Invalid, http.StatusBadRequest, balance.ErrInvalid},
	{Unauthenticated, http.StatusUnauthorized, nil},
	{Forbidden, http.StatusForbidden, balance.ErrTooOld},
	{TooLarge, http.StatusRequestEntityTooLarge, nil},
	{NeedFiles, http.StatusConflict, balance.ErrNeedFiles},
	{Mismatch, http.StatusConflict, balance.ErrMismatch},
	{Taken, http.StatusConflict, balance.ErrTaken},
	{Expired, http.StatusConflict, balance.ErrExpired},
	{ShutOut, http.StatusConflict, balance.ErrShutOut},
	{OutOfTime, http.StatusConflict, balance.ErrOutOfTime},
	{Broken, http.StatusConflict, balance.ErrBroken},
	{FailedFast, http.StatusConflict, balance.ErrFailedFast},
	{NoCases, http.StatusConflict, balance.ErrNoCases},
	{LostClaims, http.StatusConflict, balance.ErrLostClaims},
	{Busy, http.StatusTooManyRequests, nil},
	{Unavailable, http.StatusServiceUnavailable, balance.ErrUnavailable},
}

func (c Code) status() int {
	for _, kind := range kinds {
		if kind.code == c {
			return kind.status
		}
	}
	return http.StatusInternalServerError
}

// Outage reports whether the error is the fault of ptb's servers, and not of the job or its settings.
func (c Code) Outage() bool { return c == Busy || c == Unavailable || c == LostClaims || c == Internal }

// Error is the body of every answer but 200. Its message is for the job's log.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an error with a code.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// CodeOf finds an error's code. It is empty for nil, and for an error that no call gave.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// withCode gives an error the code of its cause.
func withCode(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.cause) {
			return &Error{kind.code, err.Error()}
		}
	}
	return &Error{Internal, err.Error()}
}
