package backoff

import (
	"iter"
	"time"
)

// A Position is how far one run has advanced in a schedule; the zero Position
// is the start. It is plain data, for runs that are stored, or kept by the
// million. Others are better served by a [Cursor].
type Position struct {
	Pauses  int           // pauses taken
	Elapsed time.Duration // their sum
	Draw    time.Duration // the latest random(v), on which some random kinds build
}

// Advance returns the pause of s that follows p, lengthened to atLeast whatever
// the cap, and moves p past it. If a limit refuses that pause, or s is invalid,
// it returns the error and leaves p alone.
func (p *Position) Advance(s *Schedule, atLeast time.Duration) (time.Duration, error) {
	if s.isZero() {
		s = &defaultSchedule
	}
	n := max(p.Pauses, 0) + 1
	switch {
	case s.hasFlag(isInvalid):
		return 0, s.validate()
	case s.hasFlag(hasMaxAttempts) && n >= s.maxAttempts:
		return 0, ErrMaxAttempts
	case s.hasFlag(hasMaxRetries) && n > s.maxRetries:
		return 0, ErrMaxRetries
	}
	basePause, ok := s.computeBasePause(n)
	if !ok {
		return 0, ErrNoMorePauses
	}
	maxBasePause := s.getMaxBasePause()
	draw := s.applyJitter(n, clampDuration(basePause, maxBasePause), min(p.Draw, maxBasePause), maxBasePause)
	jitter := addSaturating(s.jitter, time.Duration(min(float64(draw)*s.jitterPercent/100, 1<<62)))
	pause := addSaturating(addSaturating(draw, s.offset), s.drawUniform(0, jitter, uint64(n)<<1|1))
	if s.cap > 0 {
		pause = min(pause, s.cap) // jitterPercent is subject to rounding
	}
	pause = max(pause, atLeast)
	elapsed := addSaturating(p.Elapsed, pause)
	if s.hasFlag(hasMaxElapsed) && elapsed > s.maxElapsed {
		return 0, ErrMaxElapsed
	}
	p.Pauses, p.Elapsed, p.Draw = n, elapsed, draw
	return pause, nil
}

// getMaxBasePause returns what the cap leaves after offset and jitter.
func (s *Schedule) getMaxBasePause() time.Duration {
	if s.cap == 0 {
		return maxDuration - addSaturating(s.offset, s.jitter)
	}
	available := s.cap - addSaturating(s.offset, s.jitter)
	if s.jitterPercent > 0 {
		return clampDuration(float64(available)/(1+s.jitterPercent/100), available)
	}
	return available
}

// clampDuration rounds nanoseconds to a duration from 0 to limit. NaN is 0.
func clampDuration(ns float64, limit time.Duration) time.Duration {
	switch {
	case ns >= float64(limit):
		return limit
	case ns >= 1<<52: // whole already, and adding a half would round to even
		return time.Duration(ns)
	case ns > 0:
		return time.Duration(ns + 0.5)
	}
	return 0
}

// addSaturating sums two durations that are not negative, and saturates.
func addSaturating(a, b time.Duration) time.Duration {
	if a > maxDuration-b {
		return maxDuration
	}
	return a + b
}

// A Cursor walks a schedule for one run. It is not safe for concurrent use.
type Cursor struct {
	schedule Schedule
	position Position
	err      error
}

// Cursor returns a cursor at the start of s.
func (s Schedule) Cursor() *Cursor { return &Cursor{schedule: s} }

// Pause returns the next pause. Once the schedule has ended it returns the
// [LimitError] on every call; for an invalid schedule it returns [Schedule.Err].
func (c *Cursor) Pause() (d time.Duration, err error) {
	// A refused pause is not drawn again: a shorter draw might be allowed.
	if c.err == nil {
		d, c.err = c.position.Advance(&c.schedule, 0)
	}
	return d, c.err
}

// Pauses yields the pauses of s from its start, until a limit ends them. An
// invalid schedule yields none.
func (s Schedule) Pauses() iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		for c := s.Cursor(); ; {
			if d, err := c.Pause(); err != nil || !yield(d) {
				return
			}
		}
	}
}
