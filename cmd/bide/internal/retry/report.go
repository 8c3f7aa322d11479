package retry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/cmd/bide/internal/ui"
	"github.com/bide/bide/proc"
)

// statusBrokenPipe is that of a program cut short by "| head", which needs no message.
const statusBrokenPipe = 141

// A reporter prints the events of a run. It never shows the program's arguments.
type reporter struct {
	printer       *ui.Printer
	program       *proc.Cmd
	policy        bide.Policy
	programName   string
	startTime     time.Time
	attempt       int
	maxAttempts   int // backoff.Unlimited if the count can start again
	stopCountdown func()
}

// newReporter sets the hooks of program and policy.
func newReporter(printer *ui.Printer, program *proc.Cmd, policy *bide.Policy) *reporter {
	r := &reporter{
		printer: printer, program: program, policy: *policy, programName: filepath.Base(program.Args[0]),
		startTime: time.Now(), maxAttempts: policy.Attempts(), stopCountdown: func() {},
	}
	if program.Restart || policy.ResetAfter > 0 {
		r.maxAttempts = backoff.Unlimited
	}
	policy.OnRetry = r.reportRetry
	if printer.IsLive() {
		policy.BeforeAttempt = func(context.Context) error {
			r.stopCountdown()
			return nil
		}
	}
	program.OnAttempt = func(n int) { r.attempt = n }
	program.OnWarning = func(err error) {
		printer.Print(ui.Message{Style: ui.StyleWarning, Text: err.Error(), Event: "warning", IgnoresQuiet: errors.Is(err, proc.ErrInputLost)})
	}
	return r
}

func (r *reporter) reportRetry(_ context.Context, retry bide.Retry) {
	exit, _ := errors.AsType[*proc.ExitError](retry.Err) // no other error is retried
	text, verb := r.formatFailure(exit), "retrying"
	if r.program.Restart {
		verb = "restarting"
	}
	droppedSize := exit.Held
	if r.program.FailedOutput != nil {
		droppedSize = 0
	}
	if droppedSize > 0 && !exit.NotReady {
		text += fmt.Sprintf("; dropping %s of output (see --failed-output)", ui.FormatSize(droppedSize))
	}
	switch {
	case retry.Pause < time.Millisecond:
		text += "; " + verb
	case !r.printer.IsLive():
		text += "; " + verb + " in " + ui.FormatDuration(retry.Pause)
	}
	r.printer.Print(ui.Message{Style: ui.StyleWarning, Text: text, Event: "retry", Attrs: append(r.buildAttrs(exit),
		slog.Duration("pause", retry.Pause), slog.Int64("dropped_bytes", droppedSize))})

	nextAttempt, nextTime := r.formatAttempt(retry.Attempt+1), time.Now().Add(retry.Pause)
	r.stopCountdown = r.printer.Animate(func() []ui.Line {
		return []ui.Line{{Style: ui.StyleDim, Text: fmt.Sprintf("%s in %s (%s)", verb, ui.FormatCountdown(time.Until(nextTime)), nextAttempt)}}
	})
}

// reportOutcome prints how the run has ended, unless its first attempt succeeded
// or bide itself failed.
func (r *reporter) reportOutcome(err error) {
	r.stopCountdown()
	elapsed := ui.FormatDuration(time.Since(r.startTime))
	if err == nil && r.attempt > 1 {
		text := fmt.Sprintf("%s succeeded on %s, after %s", r.programName, r.formatAttempt(r.attempt), elapsed)
		r.printer.Print(ui.Message{Style: ui.StyleSuccess, Text: text, Event: "success", Attrs: r.buildAttrs(nil)})
	}
	gaveUp, _ := errors.AsType[*bide.Error](err)
	if gaveUp != nil && gaveUp.Attempts == 0 {
		r.printer.Print(ui.Message{Style: ui.StyleError, Text: fmt.Sprintf("%s was not started: %v", r.programName, gaveUp.Reason),
			Event: "error", Attrs: []slog.Attr{slog.Int("status", proc.Status(err))}})
	}
	exit, _ := errors.AsType[*proc.ExitError](err)
	if gaveUp == nil || exit == nil || cli.GetOwnFailure(err) != nil || proc.Status(err) == statusBrokenPipe && r.attempt == 1 {
		return
	}
	verb := "giving up"
	if r.program.Restart {
		verb = "stopping"
	}
	text := fmt.Sprintf("%s; %s after %s", r.formatFailure(exit), verb, elapsed)
	switch {
	case errors.Is(gaveUp.Reason, backoff.ErrMaxAttempts) && r.maxAttempts != backoff.Unlimited:
	case errors.Is(gaveUp.Reason, bide.ErrTotalTimeout) && time.Since(r.startTime) < r.policy.TotalTimeout:
		text += ": the next pause would pass the total timeout"
	default:
		text += ": " + gaveUp.Reason.Error()
	}
	r.printer.Print(ui.Message{Style: ui.StyleError, Text: text, Event: "gave_up",
		Attrs: append(r.buildAttrs(exit), slog.String("reason", gaveUp.Reason.Error()))})
}

func (r *reporter) formatAttempt(n int) string {
	if r.maxAttempts != backoff.Unlimited {
		return fmt.Sprintf("attempt %d of %d", n, r.maxAttempts)
	}
	return fmt.Sprint("attempt ", n)
}

// describeTimeout returns the JSON name and the text of the timeout that ended an
// attempt, if one did.
func (r *reporter) describeTimeout(exit *proc.ExitError) (name, text string) {
	switch {
	case errors.Is(exit, bide.ErrTimeout):
		return "attempt", "timed out after " + backoff.FormatDuration(r.policy.Timeout)
	case errors.Is(exit, bide.ErrTotalTimeout):
		return "total", "was interrupted"
	case errors.Is(exit, bide.ErrIdleTimeout):
		return "idle", "timed out after " + backoff.FormatDuration(r.program.IdleTimeout) + " without output"
	}
	return "", ""
}

func (r *reporter) formatFailure(exit *proc.ExitError) string {
	_, text := r.describeTimeout(exit)
	switch {
	case text != "":
	case exit.NotReady && r.program.WhileOutput == nil:
		text = "did not match --until-output"
	case exit.NotReady && r.program.UntilOutput == nil:
		text = "still matched --while-output"
	case exit.NotReady:
		text = "did not satisfy --until-output and --while-output"
	case exit.Signal != 0:
		text = "was killed by " + cli.FormatSignal(exit.Signal)
	default:
		text = fmt.Sprint("exited with ", exit.Status)
	}
	return fmt.Sprintf("%s %s on %s", r.programName, text, r.formatAttempt(r.attempt))
}

// buildAttrs describes an attempt in JSON. exit is nil for a success.
func (r *reporter) buildAttrs(exit *proc.ExitError) []slog.Attr {
	attrs := []slog.Attr{slog.String("program", r.programName), slog.Int("attempt", r.attempt)}
	if r.maxAttempts != backoff.Unlimited {
		attrs = append(attrs, slog.Int("max_attempts", r.maxAttempts))
	}
	attrs = append(attrs, slog.Duration("elapsed", time.Since(r.startTime)))
	if exit == nil {
		return append(attrs, slog.Int("status", 0))
	}
	attrs = append(attrs, slog.Int("status", proc.Status(exit)))
	if exit.Signal != 0 {
		attrs = append(attrs, slog.String("signal", cli.FormatSignal(exit.Signal)))
	}
	if name, _ := r.describeTimeout(exit); name != "" {
		attrs = append(attrs, slog.String("timeout", name))
	}
	if exit.NotReady {
		attrs = append(attrs, slog.Bool("not_ready", true))
	}
	return attrs
}
