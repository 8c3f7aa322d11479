package cli

import "fmt"

// The exit statuses that are bide's own. Any other is a program's.
const (
	StatusTimedOut  = 124
	StatusFailed    = 125 // bad usage, or a failure of bide itself
	StatusCannotRun = 126
	StatusNotFound  = 127
)

// NewExitError returns an error with which a subcommand ends bide with status. [Run]
// prints err, even under --quiet, unless it is nil.
func NewExitError(status int, err error) error { return &exitError{status, err} }

type exitError struct {
	status int
	err    error
}

func (e *exitError) Unwrap() error { return e.err }

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprint("exit status ", e.status)
	}
	return e.err.Error()
}
