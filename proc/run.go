package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/bide/bide/proc/internal/relay"
	"github.com/bide/bide/proc/internal/stream"
	"github.com/bide/bide/proc/internal/tree"
)

// A run is the state that all attempts of one call share.
type run struct {
	*Cmd
	isOnce    bool
	isHook    bool // it runs Cmd.BeforeRetry
	endSignal syscall.Signal
	rules     ruleSet
	streams   *stream.Set
	relay     *relay.Relay // nil unless Wrapper
	isReaper  bool
	markName  string // of the environment variable that marks orphans, or empty

	supervisor     *supervisor    // of the latest attempt
	stopReason     error          // why no retry may follow
	streamErr      error          // the first failure of the streams
	receivedSignal syscall.Signal // the latest termination request during an attempt
}

func newRun(c *Cmd, isOnce bool) (*run, error) {
	rules, err := compileRules(c)
	if err = cmp.Or(c.validate(), err); err != nil {
		return nil, &Error{statusFailed, err}
	}
	r := &run{Cmd: c, isOnce: isOnce, rules: rules, endSignal: syscall.SIGTERM}
	if sig, ok := c.Signal.(syscall.Signal); ok {
		r.endSignal = sig
	}
	if c.Wrapper {
		r.isReaper = tree.BecomeReaper()
		r.relay = relay.Catch(r.endSignal, r.isReaper)
	}
	// Under Run even a reaper needs it, to tell one attempt's orphans from another's.
	if !c.ProgramOnly && (!isOnce || !r.isReaper) {
		r.markName = "BIDE_TREE_" + strings.ToUpper(strconv.FormatUint(rand.Uint64(), 36))
	}
	r.streams = r.newStreams()
	return r, nil
}

func (r *run) newStreams() *stream.Set {
	config := stream.Config{
		Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, OnStderr: r.OnStderr,
		PassInput: r.Restart, Stream: r.Stream || r.Restart || r.isOnce,
		IdleTimeout: r.IdleTimeout, Limit: cmp.Or(r.HoldLimit, defaultHoldLimit), Adopt: r.isReaper,
	}
	if !r.isOnce {
		config.Args, config.Polling = r.Args, r.isPolling()
	}
	return stream.New(config)
}

// setStopReason forbids any retry. The first reason stands, unless a signal follows it.
func (r *run) setStopReason(reason error) {
	if r.stopReason == nil || errors.Is(reason, errInterrupted) && !errors.Is(r.stopReason, errInterrupted) {
		r.stopReason = reason
	}
}

func (r *run) recordStreamError(err error) {
	switch {
	case errors.Is(err, stream.ErrNotKept):
		r.setStopReason(errSpoolFailed)
		r.reportWarning(err)
	case r.streamErr != nil:
	case errors.Is(err, stream.ErrNoReader):
		r.streamErr = err
		r.setStopReason(errNoReader)
	default:
		r.streamErr = err
		r.setStopReason(&Error{statusFailed, err})
	}
}

func (r *run) reportWarning(err error) {
	if r.OnWarning != nil {
		r.OnWarning(err)
	}
}

// finishRun delivers the last attempt's output, and returns err with any failure
// of the streams in front of it.
func (r *run) finishRun(ctx context.Context, err error) error {
	defer r.streams.Close()
	if r.EndDescendants {
		r.endDescendants(ctx)
	}
	r.closeTree()
	if r.streams.IsHeldSuperseded() {
		r.copyFailedOutput()
	}
	r.runBlockingWrite(func() { r.streamErr = cmp.Or(r.streamErr, r.streams.Deliver()) })
	if size := r.streams.GetLostInputSize(); size > 0 {
		r.reportWarning(fmt.Errorf("%w: no attempt read %d bytes that this system made bide read ahead; "+
			"if the program needs no input, redirect it from the null device", ErrInputLost, size))
	}
	switch {
	case r.streamErr == nil:
		return err
	case !errors.Is(r.streamErr, stream.ErrNoReader):
		return prependError(&Error{statusFailed, r.streamErr}, err)
	case errors.Is(r.stopReason, errInterrupted):
		return err // Ctrl-C has ended the whole pipeline
	}
	return prependError(&Error{statusSignal + int(syscall.SIGPIPE), signalExit{errNoReader, syscall.SIGPIPE}}, err)
}

// prependError returns an error in which errors.As finds first before rest, which
// may be nil.
func prependError(first, rest error) error {
	if own, ok := errors.AsType[*Error](rest); ok && errors.Is(first, own.Err) {
		return rest // it has that reason already
	} else if rest == nil {
		return first
	}
	return fmt.Errorf("%w; %w", first, rest)
}

func (r *run) copyFailedOutput() {
	if r.FailedOutput != nil {
		r.runBlockingWrite(func() { _ = r.streams.CopyHeld(r.FailedOutput) }) // like Stderr, it cannot fail the run
	}
}

// watchSignals calls onSignal, on another goroutine, if a termination request
// arrives before stop is called. Stop closes onSignal's channel, and waits for it.
func (r *run) watchSignals(onSignal func(syscall.Signal, <-chan struct{})) (stop func()) {
	if r.relay == nil {
		return func() {}
	}
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		select {
		case sig := <-r.relay.Signals():
			onSignal(sig.(syscall.Signal), stopped)
			r.relay.Settle(sig)
		case <-stopped:
		}
	}()
	return sync.OnceFunc(func() {
		close(stopped)
		<-done
	})
}

// runBlockingWrite calls write, which a reader may block for ever. A signal that
// arrives meanwhile gives it one more second, and then kills this process.
func (r *run) runBlockingWrite(write func()) {
	defer r.watchSignals(func(sig syscall.Signal, written <-chan struct{}) {
		select {
		case <-written:
			r.setStopReason(signalExit{errInterrupted, sig})
		case <-time.After(time.Second):
			relay.Die(sig)
		}
	})()
	write()
}
