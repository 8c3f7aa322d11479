package bide

import (
	"context"
	"log/slog"
	"time"
)

// A Retry describes the pause that is about to begin.
type Retry struct {
	Attempt int           // the attempt that failed, counted from 1
	Err     error         // its error
	Pause   time.Duration // until the next attempt
	Elapsed time.Duration // since the call began
}

// An Outcome describes a call that has ended.
type Outcome struct {
	Attempts int           // how many were made
	Elapsed  time.Duration // since the call began
	Err      error         // nil for a success
}

// ReportOutcome ends a call: it reports a success to p.Budget, and calls
// p.OnDone. The loops of bide call it themselves; it is for those built on
// [Progress].
func (p *Policy) ReportOutcome(ctx context.Context, outcome Outcome) {
	if outcome.Err == nil {
		p.Budget.Succeeded()
	}
	if p.OnDone != nil {
		p.OnDone(ctx, outcome)
	}
}

// Hooks are the hooks of a [Policy], for [Policy.AddHooks]. Each may be nil.
type Hooks struct {
	BeforeAttempt func(context.Context) error
	OnRetry       func(context.Context, Retry)
	OnDone        func(context.Context, Outcome)
}

// AddHooks returns a copy of p that calls each of hooks after its own. An error
// of one BeforeAttempt skips those that follow.
func (p Policy) AddHooks(hooks Hooks) Policy {
	p.OnRetry = chainHooks(p.OnRetry, hooks.OnRetry)
	p.OnDone = chainHooks(p.OnDone, hooks.OnDone)
	if first, second := p.BeforeAttempt, hooks.BeforeAttempt; first == nil {
		p.BeforeAttempt = second
	} else if second != nil {
		p.BeforeAttempt = func(ctx context.Context) error {
			if err := first(ctx); err != nil {
				return err
			}
			return second(ctx)
		}
	}
	return p
}

func chainHooks[E any](first, second func(context.Context, E)) func(context.Context, E) {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func(ctx context.Context, event E) {
		first(ctx, event)
		second(ctx, event)
	}
}

// LogRetries returns a [Policy.OnRetry] that logs each retry as a warning,
// with the attributes attempt, error, pause and elapsed. A nil logger stands
// for [slog.Default].
func LogRetries(logger *slog.Logger) func(context.Context, Retry) {
	return func(ctx context.Context, r Retry) {
		l := logger
		if l == nil {
			l = slog.Default()
		}
		l.LogAttrs(ctx, slog.LevelWarn, "retrying",
			slog.Int("attempt", r.Attempt),
			slog.Any("error", r.Err),
			slog.Duration("pause", r.Pause),
			slog.Duration("elapsed", r.Elapsed))
	}
}
