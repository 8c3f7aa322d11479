package proc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/proc/internal/stream"
)

// A Cmd describes a program, and how to run it. Only Args is required. Running
// a Cmd does not change it, so it may be run again, or by several goroutines.
type Cmd struct {
	// Args holds the program and its arguments. The program is looked up in this
	// process's PATH as a shell would do it, and a script without a #! line is
	// given to /bin/sh.
	Args []string

	// Dir is the working directory, and Env the environment. Each is this
	// process's own if left zero. Run adds BIDE_ATTEMPT, counted from 1.
	Dir string
	Env []string

	// Stdin is read from the same offset by every attempt. What can seek is
	// rewound, and a terminal is passed through. Anything else is recorded as it
	// is read. On Linux a pipe or socket that is an [*os.File] loses only what
	// the program read. Other readers are read ahead, and one such Read may still
	// be waiting when the run returns; if a pipe loses unread bytes that way,
	// OnWarning gets [ErrInputLost]. An inherited descriptor that Args name, such
	// as /dev/fd/63, is replayed like Stdin.
	Stdin io.Reader

	// Stdout gets the output of the last attempt that was made, whether or not it
	// succeeded. Until that is known, output is held in a temporary file. It is
	// written at once if Stdout is a terminal or the same as Stderr, if no retry
	// can follow, or if Stream is set. Stderr gets every attempt's, at once.
	// A nil writer discards.
	Stdout, Stderr io.Writer
	Stream         bool

	// FailedOutput, if set, gets the held output of each attempt that is retried,
	// which is otherwise dropped.
	FailedOutput io.Writer

	// HoldLimit bounds held output, and recorded input, in bytes. Past it, or on
	// a full disk, the attempt is passed through and is the last. Zero is 4 GiB.
	HoldLimit int64

	// IdleTimeout ends an attempt that has written nothing to either stream for
	// this long, with the cause [ErrIdleTimeout]. Zero is no timeout. Run also
	// honours [bide.Policy.IdleTimeout], and takes the shorter.
	IdleTimeout time.Duration

	// Signal, followed by CONT, asks an attempt to end. Nil is TERM.
	Signal os.Signal

	// KillAfter is how long after Signal whatever is left gets KILL. Zero is five
	// seconds. With [Never], the attempt is over when the program itself exits.
	KillAfter time.Duration

	// ProgramOnly spares the program's descendants every signal, and the program
	// the CONT.
	ProgramOnly bool

	// KeepDescendants leaves running what a failed attempt has started. Otherwise
	// those processes are ended before a retry, as after a timeout. What the last
	// attempt leaves running when it exits by itself stays, unless EndDescendants
	// is set.
	KeepDescendants, EndDescendants bool

	// RetryOn, unless it is zero, retries only the failures that it matches.
	// StopOn retries none that it matches, and wins.
	RetryOn, StopOn Rule

	// UntilOutput and WhileOutput poll: an attempt that exits with 0 succeeds only
	// if a line matches UntilOutput and none matches WhileOutput, as in
	// [Rule.Output]. Otherwise it is retried, unless StopOn.Output matches. Stdout
	// gets the output of the last attempt that was not interrupted, and if the
	// deadline interrupts a later one, the run has that attempt's [Status] too.
	UntilOutput, WhileOutput *regexp.Regexp

	// BeforeRetry is a program and its arguments, to run after each pause; for a
	// script, use ShellCommand(script).Args. It has no input, writes to Stderr, and
	// finds the failed attempt's number and [Status] in BIDE_ATTEMPT and
	// BIDE_STATUS. Its failure ends the retries.
	BeforeRetry []string

	// Restart keeps a service running: exit 0 is retried like any other status, so
	// Run never returns nil. Output is streamed, and input is not recorded. Attempts
	// are unlimited unless the schedule has a limit, and a zero
	// [bide.Policy.ResetAfter] is a minute.
	Restart bool

	// Wrapper says that this process exists to make this one run, as the bide
	// command does, and will call [Exit] after it. For the rest of its life it
	// then adopts orphans, so that none can hide, and reaps all its children, so
	// that os/exec no longer works in it.
	//
	// It also catches terminating signals. One reaches the program exactly once,
	// and ends the retries. KILL follows it only if KillAfter is not zero. USR1,
	// USR2 and WINCH are forwarded, and the retries go on.
	Wrapper bool

	// These hooks, if set, are called on the goroutine that makes the run.
	OnAttempt func(n int)          // before attempt n starts
	OnSignal  func(syscall.Signal) // after a signal was sent, CONT aside
	OnWarning func(error)          // when a stream cannot be kept, input is lost, or a process cannot be ended

	// OnStderr, if set, is called on another goroutine with each piece of output
	// that has been written to Stderr. The program then writes to a pipe.
	OnStderr func([]byte)
}

// Never is the [Cmd.KillAfter] that sends no KILL.
const Never time.Duration = math.MaxInt64

const (
	defaultKillAfter  = 5 * time.Second
	defaultResetAfter = time.Minute
	defaultHoldLimit  = 4 << 30
)

// Command returns the Cmd for a program and its arguments.
func Command(program string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{program}, args...)}
}

// ShellCommand returns the Cmd that runs script with /bin/sh, or on Windows with
// cmd.exe. The script is code: never build it from untrusted text.
func ShellCommand(script string) *Cmd {
	if runtime.GOOS == "windows" {
		return Command("cmd.exe", "/d", "/s", "/c", script)
	}
	return Command("/bin/sh", "-c", script)
}

// Run runs the program until it exits with 0 or p gives up. The error is then a
// [*bide.Error], whose Last is an [*ExitError]. If the program cannot be started
// or its streams fail, there is no retry and the error matches an [*Error].
//
// When a timeout or ctx ends an attempt, Run waits for its processes to go, and
// so may return up to KillAfter late. That attempt has failed even if the program
// answers the signal with exit 0. [bide.Policy.Abandon] is refused.
func (c *Cmd) Run(ctx context.Context, p bide.Policy) error {
	cmd := *c
	if cmd.IdleTimeout == 0 || 0 < p.IdleTimeout && p.IdleTimeout < cmd.IdleTimeout {
		cmd.IdleTimeout = p.IdleTimeout
	}
	r, err := (*run)(nil), validatePolicy(p)
	if err == nil {
		r, err = newRun(&cmd, false)
	}
	if err != nil {
		p.ReportOutcome(ctx, bide.Outcome{Err: err})
		return err
	}
	if p.IdleTimeout = cmd.IdleTimeout; c.Restart {
		p.ResetAfter = cmp.Or(p.ResetAfter, defaultResetAfter)
		if !p.Backoff.Limited() {
			p.Backoff = p.Backoff.MaxAttempts(backoff.Unlimited)
		}
	}
	return r.runLoop(ctx, p)
}

func validatePolicy(p bide.Policy) error {
	if err := p.Err(); err != nil {
		return &Error{statusFailed, err}
	}
	if p.Abandon {
		return &Error{statusFailed, errors.New("bad Policy.Abandon: attempts of a program must not overlap")}
	}
	return nil
}

// Output is [Cmd.Run], and returns the last attempt's standard output, also
// beside an error. It ignores Stdout and Stream.
func (c *Cmd) Output(ctx context.Context, p bide.Policy) ([]byte, error) {
	var out bytes.Buffer
	cmd := *c
	cmd.Stdout, cmd.Stream = &out, false
	err := cmd.Run(ctx, p)
	return out.Bytes(), err
}

// Once runs the program once, and ends it as Run would when ctx ends. The error
// is an [*ExitError], an [*Error], or the cause of a context that had ended
// already. Nothing is held, recorded or counted, so a Wrapper leaves its
// program's files and environment untouched; and it takes SIGALRM to mean that
// time is up, as GNU timeout does. The fields about retries are ignored.
func (c *Cmd) Once(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r, err := newRun(c, true)
	if err != nil {
		return err
	}
	timeouts := &bide.Policy{IdleTimeout: c.IdleTimeout}
	return r.finishRun(ctx, bide.RunAttempt(ctx, timeouts, bide.Progress{}, 0, func(ctx context.Context) error {
		if c.OnAttempt != nil {
			c.OnAttempt(1)
		}
		return r.runProgram(ctx, stream.Attempt{IsLast: true}, "1")
	}))
}

// Exec replaces this process with a program, which it finds as a [Cmd] would. It
// returns only an [*Error]. On Windows, which cannot do that, it runs the program
// and exits as that did.
func Exec(program string, args ...string) error { return replaceProcess(Command(program, args...)) }

func (c *Cmd) isPolling() bool { return c.UntilOutput != nil || c.WhileOutput != nil }

func (c *Cmd) validate() error {
	_, isSignal := c.Signal.(syscall.Signal)
	switch {
	case len(c.Args) == 0:
		return errors.New("bad Cmd.Args: it names no program")
	case c.IdleTimeout < 0:
		return fmt.Errorf("bad Cmd.IdleTimeout: %v is negative", c.IdleTimeout)
	case c.KillAfter < 0:
		return fmt.Errorf("bad Cmd.KillAfter: %v is negative", c.KillAfter)
	case c.HoldLimit < 0:
		return fmt.Errorf("bad Cmd.HoldLimit: %d is negative", c.HoldLimit)
	case c.Signal != nil && !isSignal:
		return fmt.Errorf("bad Cmd.Signal: %T is not a syscall.Signal", c.Signal)
	case c.BeforeRetry != nil && len(c.BeforeRetry) == 0:
		return errors.New("bad Cmd.BeforeRetry: it names no program")
	case c.Restart && c.isPolling():
		return errors.New("bad Cmd.Restart: it contradicts UntilOutput and WhileOutput")
	case c.KeepDescendants && c.EndDescendants:
		return errors.New("bad Cmd.EndDescendants: it contradicts KeepDescendants")
	case c.Dir != "":
		// Or the failure would be blamed on the program.
		if _, err := os.Stat(c.Dir + "/."); err != nil {
			return fmt.Errorf("bad Cmd.Dir: %w", err)
		}
	}
	return nil
}
