package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/cmd/bide/internal/ui"
	"github.com/bide/bide/cmd/bide/internal/wait/target"
	"github.com/bide/bide/probe"
)

// A statusReporter tracks the status of every target, and prints its changes.
type statusReporter struct {
	*flags
	printer  *ui.Printer
	terminal ui.Terminal
	start    time.Time
	goal     string // "ready" or "gone"

	mu       sync.Mutex
	statuses []*targetStatus
}

type targetStatus struct {
	name           string
	probeCount     int
	isDone         bool
	reason         string
	printedReasons []string
}

const (
	// maxPrintedReasons keeps a server whose every error differs from filling the log.
	maxPrintedReasons = 10

	// minConclusiveDuration is twice the time left for the last probe. A shorter
	// probe that the deadline interrupts is less informative than the one before it.
	minConclusiveDuration = 200 * time.Millisecond

	initialReason        = "probing"
	attemptTimeoutReason = "no response within --attempt-timeout"
)

func newStatusReporter(cmd *cobra.Command, f *flags) *statusReporter {
	s := &statusReporter{flags: f, printer: cli.NewPrinter(cmd), terminal: ui.DetectTerminal(cmd.ErrOrStderr()), start: time.Now(), goal: "ready"}
	if f.gone {
		s.goal = "gone"
	}
	return s
}

// trackCheck adds a status for name, and returns a check that updates it.
func (s *statusReporter) trackCheck(name string, check probe.Check) probe.Check {
	status := &targetStatus{name: name, reason: initialReason}
	s.statuses = append(s.statuses, status)
	return func(ctx context.Context) error {
		probeStart := time.Now()
		err := check(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		status.probeCount++
		switch {
		case err == nil:
			s.recordSuccess(status)
		case errors.Is(ctx.Err(), context.Canceled):
		case !s.isPastDeadline():
			s.recordFailure(status, s.describeError(ctx, err))
		case strings.Contains(status.reason, attemptTimeoutReason) && !status.isDone: // it names the flag to raise
		case status.isDone || status.reason == initialReason || time.Since(probeStart) > minConclusiveDuration:
			status.reason = s.describeError(ctx, err)
		}
		return err
	}
}

func (s *statusReporter) isPastDeadline() bool {
	return s.totalTimeout > 0 && time.Since(s.start) >= s.totalTimeout
}

func (s *statusReporter) recordSuccess(status *targetStatus) {
	if !status.isDone { // otherwise this was a recheck
		status.isDone = true
		s.printEvent(status, ui.StyleSuccess, s.goal, fmt.Sprintf("%s is %s after %s", status.name, s.goal, ui.FormatDuration(time.Since(s.start))))
	}
}

func (s *statusReporter) recordFailure(status *targetStatus, reason string) {
	if status.isDone {
		status.isDone, status.printedReasons = false, nil
	}
	status.reason = reason
	if !s.printer.IsLive() && len(status.printedReasons) < maxPrintedReasons && !slices.Contains(status.printedReasons, reason) {
		status.printedReasons = append(status.printedReasons, reason)
		s.printEvent(status, ui.StyleWarning, "waiting", fmt.Sprintf("waiting for %s: %s", status.name, reason), slog.String("reason", reason))
	}
}

// describeError returns the reason to show for err, the result of the probe that ran under ctx.
func (s *statusReporter) describeError(ctx context.Context, err error) string {
	probeErr, isProbeErr := errors.AsType[*target.ProbeError](err)
	if errors.Is(err, bide.ErrNotReady) {
		return fmt.Sprintf("fewer than %d consecutive successes", s.stableCount)
	} else if !isProbeErr {
		return err.Error()
	}
	reason := probeErr.Error()
	if deadline, ok := ctx.Deadline(); ok && probeErr.Timeout() && time.Until(deadline) <= 0 {
		reason = fmt.Sprintf("%s (%s)", attemptTimeoutReason, backoff.FormatDuration(s.attemptTimeout))
		if s.isPastDeadline() {
			reason = fmt.Sprintf("no response before --timeout (%s)", backoff.FormatDuration(s.totalTimeout))
		}
	}
	if s.gone {
		return "still there: " + reason
	}
	return reason
}

func (s *statusReporter) printEvent(status *targetStatus, tone ui.Style, event, text string, extraAttrs ...slog.Attr) {
	attrs := []slog.Attr{slog.String("target", status.name), slog.Int("attempt", status.probeCount), slog.Duration("elapsed", time.Since(s.start))}
	s.printer.Print(ui.Message{Style: tone, Event: event, Text: text, Attrs: append(attrs, extraAttrs...)})
}

// reportFailure prints each target's last reason, and returns the error with which to exit.
func (s *statusReporter) reportFailure(errs probe.Errors) error {
	var limitReason error
	var permanentErrs []error
	for i, err := range errs {
		loopErr, ok := errors.AsType[*bide.Error](err)
		if !ok || errors.Is(loopErr.Reason, context.Canceled) {
			continue
		}
		status := s.statuses[i]
		reason := status.reason
		if loopErr.Attempts == 0 {
			reason = "no time was left for a probe"
		}
		if errors.Is(loopErr.Reason, bide.ErrPermanent) {
			permanentErrs = append(permanentErrs, fmt.Errorf("cannot wait for %s: %s", status.name, reason))
			continue
		}
		if !errors.Is(loopErr.Reason, bide.ErrTotalTimeout) {
			limitReason = loopErr.Reason
		}
		s.printEvent(status, ui.StyleError, "failed", fmt.Sprintf("%s is not %s: %s", status.name, s.goal, reason), slog.String("reason", reason))
	}
	if len(permanentErrs) > 0 {
		return errors.Join(permanentErrs...)
	}
	summary := "timed out after " + backoff.FormatDuration(s.totalTimeout)
	if limitReason != nil {
		summary = fmt.Sprintf("gave up after %s: %v", ui.FormatDuration(time.Since(s.start)), limitReason)
	}
	s.printer.Print(ui.Message{Style: ui.StyleError, Event: "gave_up", Text: summary, Attrs: []slog.Attr{
		slog.Duration("elapsed", time.Since(s.start)), slog.Int("status", cli.StatusTimedOut),
		slog.String("reason", cmp.Or(limitReason, bide.ErrTotalTimeout).Error()),
	}})
	return cli.NewExitError(cli.StatusTimedOut, nil)
}
