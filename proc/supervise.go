package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/proc/internal/relay"
	"github.com/bide/bide/proc/internal/stream"
	"github.com/bide/bide/proc/internal/tree"
)

// killTimeout is how long processes get to exit after KILL. One that frees much
// memory takes seconds, and one blocked on an unreachable file server never exits.
const killTimeout = 10 * time.Second

// A supervisor follows one attempt from its start until its processes have
// exited. No other code signals a program.
type supervisor struct {
	*run
	tree *tree.Tree

	cause    error // why the attempt was ended
	timedOut bool
	killTime time.Time // when KILL was first sent

	signalPrecedesStart bool // a termination request was queued before the fork
	programSignalled    bool // a termination request went to the program alone

	killTimer    <-chan time.Time // is not nil once KILL is scheduled
	pollTimer    <-chan time.Time // is not nil while waiting for the tree to exit
	pollInterval time.Duration
}

// startProgram starts a program, and returns its supervisor. The tree of the
// previous one is released.
func (r *run) startProgram(spec tree.Spec) (*supervisor, error) {
	r.closeTree()
	// Another caller may die of a Ctrl-C after which its program is cleaning up.
	if spec.ParentDeathSignal = r.endSignal; r.Wrapper {
		spec.ParentDeathSignal = syscall.SIGKILL
	}
	hasSignal := r.relay.BeginAttempt()
	t, err := tree.Start(spec)
	if err != nil {
		if sig, ok := r.relay.EndAttempt(0); ok {
			r.setStopReason(signalExit{errInterrupted, sig.(syscall.Signal)})
		}
		return nil, err
	}
	r.relay.GuardTree(t)
	r.supervisor = &supervisor{run: r, tree: t, signalPrecedesStart: hasSignal}
	return r.supervisor, nil
}

// closeTree releases the latest program's tree, and leaves its processes running.
func (r *run) closeTree() {
	if r.supervisor != nil {
		r.supervisor.tree.Close()
		r.supervisor = nil
	}
}

// superviseAttempt returns nil, an *ExitError or an *Error.
func (s *supervisor) superviseAttempt(ctx context.Context) error {
	if sig, ok := s.relay.Pending(); ok {
		// A signal to the group may have preceded the fork. A program that has no
		// handler yet dies of the first copy, so a second does no harm.
		mayHaveHandled := !s.signalPrecedesStart && s.tree.HandlesSignal(sig.(syscall.Signal))
		s.forwardTermination(sig, mayHaveHandled && s.relay.IsGroupSignal(sig))
	}
	exited, done := s.tree.Exited(), ctx.Done()
	for {
		select {
		case <-exited:
			exited = nil
			if s.programSignalled {
				s.signalDescendants()
			}
			if s.killTimer == nil || s.pollTree() {
				return s.buildResult()
			}
			s.relay.GuardTree(s.tree)
		case <-s.pollTimer:
			if s.pollTree() {
				return s.buildResult()
			}
		case <-s.killTimer:
			s.killTree()
		case <-done:
			done = nil
			s.endAttempt(context.Cause(ctx), errors.Is(ctx.Err(), context.DeadlineExceeded))
		case <-s.relay.SentinelExited():
			s.relay.ReplaceSentinel()
		case sig := <-s.relay.Signals():
			s.forwardTermination(sig, s.relay.IsGroupSignal(sig))
		case sig := <-s.relay.Notifications():
			// A hook has no handler for the program's USR1 or USR2, and would die of it.
			if needsForwarding := !s.relay.IsGroupSignal(sig) || !s.tree.IsInOwnGroup(); needsForwarding && !s.isHook {
				s.sendSignal(sig.(syscall.Signal), tree.Program)
			}
		case err := <-s.streams.Faults():
			s.handleStreamError(err)
		}
	}
}

// endDescendants ends what the latest attempt has left running, so that the next
// cannot meet it. If a process survives, it refuses the retry. Only a wait that
// no KILL bounds is ended by ctx.
func (r *run) endDescendants(ctx context.Context) {
	s := r.supervisor
	if s == nil || r.KeepDescendants || !s.signalDescendants() {
		return
	}
	var done <-chan struct{}
	var warningTimer <-chan time.Time
	if r.KillAfter == Never {
		done, warningTimer = ctx.Done(), time.After(defaultKillAfter)
	}
	for !s.pollTree() {
		select {
		case <-s.pollTimer:
		case <-s.killTimer:
			s.killTree()
		case <-warningTimer:
			r.reportWarning(errors.New("the retry waits for the previous attempt's processes to exit, because KILL is disabled"))
		case <-done:
			return
		}
	}
}

// signalDescendants begins to end the descendants of a program that has exited,
// unless endAttempt has done so. It reports whether there are any.
func (s *supervisor) signalDescendants() bool {
	if s.ProgramOnly || !s.tree.FindDescendants() {
		return false
	}
	if s.cause == nil {
		s.sendSignal(s.endSignal, tree.All)
		s.scheduleKill()
	}
	return true
}

func (s *supervisor) limitScope(scope tree.Scope) tree.Scope {
	if s.ProgramOnly {
		return tree.Program
	}
	return scope
}

// sendSignal returns false if the program had exited by itself.
func (s *supervisor) sendSignal(sig syscall.Signal, scope tree.Scope) bool {
	sent := s.tree.Signal(sig, s.limitScope(scope))
	if sent && s.OnSignal != nil {
		s.OnSignal(sig)
	}
	return sent
}

// endAttempt begins to end the attempt, unless that has been done.
func (s *supervisor) endAttempt(cause error, timedOut bool) {
	// A program that has exited keeps its status while its descendants are ended.
	if s.cause != nil || s.pollTimer != nil || !s.sendSignal(s.endSignal, tree.All) {
		return
	}
	s.cause, s.timedOut = cause, timedOut || errors.Is(cause, context.DeadlineExceeded)
	s.scheduleKill()
}

// scheduleKill starts the grace period. If KILL is disabled, it reports the
// processes that the first signal could not reach.
func (s *supervisor) scheduleKill() {
	if s.KillAfter == Never {
		s.reportSurvivors(s.tree.ListDenied())
	} else if s.killTimer == nil {
		s.killTimer = time.After(cmp.Or(s.KillAfter, defaultKillAfter))
	}
}

func (s *supervisor) killTree() {
	s.killTime = time.Now()
	s.sendSignal(syscall.SIGKILL, tree.All)
	s.pollTimer, s.pollInterval = time.After(0), 0
}

// forwardTermination forwards a termination request that this process has
// received, perhaps with its whole group.
func (s *supervisor) forwardTermination(received os.Signal, isGroupSignal bool) {
	sig := received.(syscall.Signal)
	if s.isOnce && received == relay.Alarm {
		s.endAttempt(bide.ErrTimeout, true)
		return
	}
	s.stopRetries(sig)
	if s.KillAfter > 0 && s.KillAfter != Never {
		s.scheduleKill()
	}
	switch {
	case isGroupSignal && s.tree.IsInOwnGroup():
	case !s.isOnce:
		// A master process shuts its workers down in its own order.
		s.programSignalled = true
		s.sendSignal(sig, tree.ProgramAndResume)
	case isGroupSignal:
		s.sendSignal(sig, tree.OutsideGroup)
	default:
		s.sendSignal(sig, tree.All) // as GNU timeout signals its group
	}
}

// stopRetries makes this attempt the last. The program's reaction to sig decides
// the run's status, unless the attempt was already being ended.
func (s *supervisor) stopRetries(sig syscall.Signal) {
	s.receivedSignal = sig
	if s.cause != nil && !s.isOnce {
		s.setStopReason(signalExit{errInterrupted, sig})
	} else {
		s.setStopReason(errInterrupted)
	}
}

func (s *supervisor) handleStreamError(err error) {
	s.recordStreamError(err)
	switch {
	case errors.Is(err, stream.ErrNotKept):
	case !errors.Is(err, stream.ErrNoReader):
		s.endAttempt(err, false)
	case errors.Is(s.stopReason, errInterrupted) || s.cause != nil || s.relay.WaitForSignal():
		// The program may be cleaning up after the Ctrl-C that ended the reader.
	default:
		s.sendSignal(syscall.SIGPIPE, tree.All)
	}
}

// pollTree reports whether nothing is left to wait for, and otherwise sets
// pollTimer. The system gives no notice of a grandchild's exit.
func (s *supervisor) pollTree() (finished bool) {
	if s.tree.IsEmpty() {
		return true
	}
	if !s.killTime.IsZero() {
		s.tree.Signal(syscall.SIGKILL, s.limitScope(tree.All)) // for any that were forked since
		remaining := s.tree.ListSurvivors()
		if len(remaining) > 0 && !slices.ContainsFunc(remaining, canSignal) || time.Since(s.killTime) > killTimeout {
			s.setStopReason(errSurvivors)
			s.reportSurvivors(remaining)
			return true
		}
	}
	s.pollInterval = min(s.pollInterval+s.pollInterval/2+200*time.Microsecond, 25*time.Millisecond)
	s.pollTimer = time.After(s.pollInterval)
	return false
}

func canSignal(p tree.Survivor) bool { return !p.PermissionDenied }

func (s *supervisor) reportSurvivors(remaining []tree.Survivor) {
	const maxListed = 10
	var descriptions []string
	for _, p := range remaining[:min(len(remaining), maxListed)] {
		reason := fmt.Sprint("still running ", killTimeout, " after KILL")
		if p.PermissionDenied {
			reason = "not permitted"
		}
		descriptions = append(descriptions, fmt.Sprintf("process %d (%s)", p.PID, reason))
	}
	if len(remaining) > maxListed {
		descriptions = append(descriptions, fmt.Sprintf("and %d more", len(remaining)-maxListed))
	}
	if descriptions != nil {
		s.reportWarning(errors.New("cannot end " + strings.Join(descriptions, ", ")))
	}
}

// buildResult returns the attempt's error.
func (s *supervisor) buildResult() (err error) {
	exit := &ExitError{Cause: s.cause, timedOut: s.timedOut}
	select {
	case <-s.tree.Exited():
		var status syscall.WaitStatus
		status, err = s.tree.GetStatus()
		if exit.Status = status.ExitStatus(); status.Signaled() {
			exit.Status, exit.Signal, exit.Core = statusSignal+int(status.Signal()), status.Signal(), status.CoreDump()
		}
	default: // the program could not be ended
		exit.Status = statusTimedOut
	}
	if sig, ok := s.relay.EndAttempt(exit.Status); ok {
		s.stopRetries(sig.(syscall.Signal))
	}
	switch {
	case err != nil:
		return &Error{statusFailed, fmt.Errorf("cannot wait for %q: %w", s.Args[0], err)}
	case exit.Status == 0 && exit.Cause == nil:
		return nil
	}
	return exit
}
