package executor

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"gitlab.com/gitlab-org/gitlab-runner/executors/custom/api"
)

// JobFailure is the job's own fault. Any other error is a system failure.
type JobFailure struct {
	Code   int   // what GitLab shows, and allow_failure:exit_codes sees
	Reason error // nil if the script has said it all
}

func (f *JobFailure) Error() string {
	if f.Reason != nil {
		return f.Reason.Error()
	}
	return fmt.Sprintf("exit code %d", f.Code)
}

func (f *JobFailure) Unwrap() error { return f.Reason }

// delegateFailure is a wrapped driver's exit code other than success or the job's failure.
type delegateFailure struct {
	program string
	code    int
}

func (f *delegateFailure) Error() string {
	return fmt.Sprintf("the wrapped driver %s ended with exit code %d", f.program, f.code)
}

// ExitCode tells the runner how a stage ended, and returns the code for the driver to exit with.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if failure, ok := errors.AsType[*JobFailure](err); ok {
		// Should this fail, the runner takes the job's code to be 1.
		_ = os.WriteFile(os.Getenv(api.BuildCodeFileVariable), []byte(strconv.Itoa(failure.Code)), 0o600)
		return buildFailureCode()
	}
	if failure, ok := errors.AsType[*delegateFailure](err); ok {
		return failure.code
	}
	return codeFrom(api.SystemFailureExitCodeVariable, 2)
}

func buildFailureCode() int { return codeFrom(api.BuildFailureExitCodeVariable, 1) }

func codeFrom(variable string, usual int) int {
	if code, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		return code
	}
	return usual
}
