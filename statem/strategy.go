package statem

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// Simple is the strategy whose pause, after n attempts, is
//
//	Delay + n^Exponent × Time + uniform(0, Jitter)
//
// The middle term is 0 at n = 0, so the first attempt comes after Delay and
// jitter. The zero Simple retries for ever, with no pause.
type Simple struct {
	Delay       time.Duration
	Time        time.Duration
	Exponent    float64 // any finite number
	Jitter      time.Duration
	MaxAttempts *int // as in new(4); nil is no limit, and 0 allows no attempt
}

func (s *Simple) validate() error {
	switch {
	case s.Delay < 0:
		return newNegativeError("Simple.Delay", s.Delay)
	case s.Time < 0:
		return newNegativeError("Simple.Time", s.Time)
	case s.Jitter < 0:
		return newNegativeError("Simple.Jitter", s.Jitter)
	case getOrDefault(s.MaxAttempts, 0) < 0:
		return newNegativeError("Simple.MaxAttempts", *s.MaxAttempts)
	case math.IsNaN(s.Exponent) || math.IsInf(s.Exponent, 0):
		return fmt.Errorf("bad Simple.Exponent: %v is not a finite number", s.Exponent)
	}
	return nil
}

// buildSchedule returns the pauses of s, with scale in place of Time.
func (s *Simple) buildSchedule(scale time.Duration) backoff.Schedule {
	return backoff.Polynomial(scale, s.Exponent).Offset(s.Delay).Jitter(s.Jitter)
}

func (w *Wait[S, D]) validateStrategy() error {
	strategyCount := 0
	for _, isSet := range [...]bool{!w.Backoff.IsZero(), w.Simple != nil, w.Custom != nil} {
		if isSet {
			strategyCount++
		}
	}
	switch {
	case strategyCount == 0:
		return errors.New("bad Wait: it has no strategy: set Backoff, Simple or Custom")
	case strategyCount > 1:
		return errors.New("bad Wait: it has several strategies: set only one of Backoff, Simple and Custom")
	case w.Simple != nil:
		return w.Simple.validate()
	}
	if err := w.Backoff.Err(); err != nil {
		return fmt.Errorf("bad Wait.Backoff: %w", err)
	}
	return nil
}

// buildSchedule returns the pauses that follow the attempts of w. The result
// states its limit, so that a Policy's default of five attempts does not apply.
func (m *Machine[S, D, E]) buildSchedule(w *Wait[S, D]) *backoff.Schedule {
	switch {
	case w.Custom != nil:
		return new(backoff.Func(m.getCustomPause).MaxAttempts(backoff.Unlimited))
	case w.Simple != nil:
		return new(w.Simple.buildSchedule(w.Simple.Time).MaxAttempts(getOrDefault(w.Simple.MaxAttempts, backoff.Unlimited)))
	case !w.Backoff.Limited():
		return new(w.Backoff.MaxAttempts(backoff.Unlimited))
	}
	return &w.Backoff
}

// computeFirstPause returns the pause before a wait's first attempt, or the
// error with which it gives up without one.
func (m *Machine[S, D, E]) computeFirstPause() (time.Duration, error) {
	w := m.wait
	if err := w.progress.CheckLimits(new(w.buildPolicy()), 0); err != nil {
		return 0, err
	}
	switch {
	case w.config.Simple != nil:
		return w.config.Simple.buildSchedule(0).Cursor().Pause()
	case w.config.Custom != nil:
		if pause, ok := m.getCustomPause(0); ok {
			return pause, nil
		}
		return 0, &bide.Error{Reason: backoff.ErrNoMorePauses}
	}
	return 0, nil
}

func (m *Machine[S, D, E]) getCustomPause(attempts int) (time.Duration, bool) {
	pause, ok := m.wait.config.Custom(attempts, m.state, &m.turn.Data)
	if ok && pause < 0 {
		m.halt(newNegativeError("pause from Wait.Custom", pause))
		return 0, false
	}
	return pause, ok
}
