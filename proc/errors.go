package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/redact"
	"github.com/bide/bide/proc/internal/relay"
)

const (
	statusNotReady  = 1
	statusTimedOut  = 124
	statusFailed    = 125
	statusCannotRun = 126
	statusNotFound  = 127
	statusSignal    = 128
)

// ErrIdleTimeout is the cause of an attempt ended by [Cmd.IdleTimeout] or
// [bide.Policy.IdleTimeout]. It is [bide.ErrIdleTimeout].
var ErrIdleTimeout = bide.ErrIdleTimeout

// ErrInputLost is matched by the warning that bytes were taken from a pipe on
// standard input and read by no attempt. See [Cmd.Stdin].
var ErrInputLost = errors.New("standard input was lost")

// An ExitError is how an attempt failed.
type ExitError struct {
	Status int            // the program's exit status, or 128 + Signal
	Signal syscall.Signal // that it died by, or zero
	Core   bool           // it dumped core

	// Cause is why the attempt was ended, or nil if it ended by itself:
	// [bide.ErrTimeout], [bide.ErrTotalTimeout], [ErrIdleTimeout], or the cause
	// of the context.
	Cause error

	// Held is how many bytes of standard output a retry would drop.
	Held int64

	// NotReady says that the program exited with 0, but its output did not satisfy
	// [Cmd.UntilOutput] or [Cmd.WhileOutput]. The error then matches [bide.ErrNotReady].
	NotReady bool

	timedOut     bool
	idleTimeout  time.Duration
	lastComplete *ExitError // gives the status if the deadline interrupted a poll or a last chance
}

// Error tells the cause, or else how the program ended.
func (e *ExitError) Error() string {
	switch {
	case errors.Is(e.Cause, ErrIdleTimeout) && e.idleTimeout > 0:
		return "idle timeout: no output for " + backoff.FormatDuration(e.idleTimeout)
	case e.Cause != nil:
		return e.Cause.Error()
	case e.NotReady:
		return "exit status 0, but the output does not satisfy the pattern"
	case e.Signal != 0:
		return fmt.Sprint("signal: ", e.Signal)
	}
	return fmt.Sprint("exit status ", e.Status)
}

// Unwrap returns Cause, or [bide.ErrNotReady].
func (e *ExitError) Unwrap() error {
	if e.NotReady {
		return bide.ErrNotReady
	}
	return e.Cause
}

func (e *ExitError) wasInterrupted() bool { return e.Cause != nil || e.Signal != 0 }

// Timeout reports whether a timeout ended the attempt, for [os.IsTimeout].
func (e *ExitError) Timeout() bool { return e.timedOut }

// An Error is a failure that is not the program's: it could not be started, its
// streams failed, or the Cmd or Policy is invalid.
type Error struct {
	// Status is 127 if the program was not found, 126 if it cannot be run, 141
	// (as by SIGPIPE) if its output found no reader, and otherwise 125.
	Status int

	Err error
}

// Error returns the text of Err.
func (e *Error) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// newStartError names the program but not its arguments, which may be secret.
func newStartError(program string, err error) *Error {
	status := statusCannotRun
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, os.ErrNotExist):
		status = statusNotFound
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.EMFILE):
		status = statusFailed
	}
	// These repeat the program's name.
	if inner, ok := errors.AsType[*exec.Error](err); ok {
		err = inner.Err
	}
	if inner, ok := errors.AsType[*os.PathError](err); ok {
		err = inner.Err
	}
	name := program
	if _, statErr := os.Stat(program); statErr != nil {
		name = redact.ShortenArgument(program) // it may be a whole command line
	} else if errors.Is(err, syscall.ENOENT) {
		err = fmt.Errorf("its interpreter is missing (is the #! line wrong, or does it end in CRLF?): %w", err)
	}
	hint := ""
	switch {
	case strings.HasSuffix(name, "=…"):
		hint = " (to set a variable, put env before it)"
	case strings.HasSuffix(name, " …"):
		hint = " (if that is a command line, remove its quotes or put sh -c before it)"
	}
	return &Error{status, fmt.Errorf("cannot run %q: %w%s", name, err, hint)}
}

// A stopError is a reason of this package's own for making no retry.
type stopError string

const (
	errStopRule    stopError = "a stop rule matched"
	errNoRetryRule stopError = "no retry rule matched"
	errSpoolFailed stopError = "its input or output could not be kept for a retry"
	errNoReader    stopError = "standard output has no reader"
	errSurvivors   stopError = "its processes could not be ended"
	errInterrupted stopError = "interrupted by a signal"
)

func (e stopError) Error() string      { return string(e) }
func (stopError) Is(target error) bool { return target == bide.ErrPermanent }

// A signalExit is a stopError that a wrapper reports by dying of a signal,
// whatever its program did.
type signalExit struct {
	stopError
	signal syscall.Signal
}

func (e signalExit) Unwrap() error { return e.stopError }

// A cancelCause matches context.Canceled, so that the loop reports it unchanged.
type cancelCause struct{ error }

func (e cancelCause) Unwrap() error      { return e.error }
func (cancelCause) Is(target error) bool { return target == context.Canceled }

// Status returns the exit status that stands for the error of a run, as a shell
// would report it: 0 for nil, 124 for a timeout, that of an [Error], 1 for
// [ExitError.NotReady], and otherwise the last attempt's own.
func Status(err error) int {
	status, _ := getExitStatus(err)
	return status
}

// Exit ends this process as the run that returned err ended: by the same signal,
// so that a shell that waits for it sees Ctrl-C for what it is, or else with
// [Status]. It prints nothing.
func Exit(err error) {
	status, sig := getExitStatus(err)
	if sig != 0 {
		relay.Die(sig)
	}
	os.Exit(status)
}

func getExitStatus(err error) (status int, sig syscall.Signal) {
	if err == nil {
		return 0, 0
	}
	if exit, ok := errors.AsType[signalExit](err); ok {
		return statusSignal + int(exit.signal), exit.signal
	}
	if own, ok := errors.AsType[*Error](err); ok {
		return own.Status, 0
	}
	exit, hasRun := errors.AsType[*ExitError](err)
	switch {
	case hasRun && exit.lastComplete != nil:
		return getExitStatus(exit.lastComplete)
	case hasRun && exit.timedOut, !hasRun && errors.Is(err, context.DeadlineExceeded):
		return statusTimedOut, 0
	case hasRun && exit.NotReady:
		return statusNotReady, 0
	case hasRun && (exit.Status != 0 || exit.Cause == nil): // 0 is a failure under Restart
		return exit.Status, exit.Signal
	}
	return statusFailed, 0
}
