package backoff

import (
	"math"
	"slices"
	"time"
)

// Unlimited tells [Schedule.MaxAttempts] or [Schedule.MaxRetries] that going
// on for ever is meant, so that a loop adds no limit of its own.
const Unlimited = math.MaxInt

const maxDuration = time.Duration(math.MaxInt64)

// A Schedule is a sequence of pauses, with the limits that end it. It is
// immutable: its methods return a changed copy.
//
// The zero Schedule is "exponential 100ms cap=10s random=always".
type Schedule struct {
	basis         float64
	unit          time.Duration // the first pause with hasFirst, otherwise the scale
	offset        time.Duration
	jitter        time.Duration
	jitterPercent float64
	cap           time.Duration // zero is no cap
	maxElapsed    time.Duration
	maxAttempts   int
	maxRetries    int
	seed          uint64
	custom        *custom
	flags         optionFlags
	mode          Mode
	random        Random
}

// optionFlags records which options were set, where a zero value has a meaning
// too, and what follows from them.
type optionFlags uint16

const (
	hasFirst optionFlags = 1 << iota
	hasSeed
	hasMaxAttempts
	hasMaxRetries
	hasMaxElapsed
	drawsMinimum
	drawsMaximum
	hasDefaultPauses // only limits and a seed were added to the zero Schedule

	// Set by updateDerivedFlags, so that each call of a loop need not compute them.
	isInvalid
	canReachMaxElapsed
)

func (s *Schedule) hasFlag(flag optionFlags) bool { return s.flags&flag != 0 }

// custom holds the values of ModeCustom: a list or a function.
type custom struct {
	list []time.Duration
	fn   func(n int) (time.Duration, bool)
}

func (c *custom) getPause(n int) (time.Duration, bool) {
	switch {
	case c.fn != nil:
		return c.fn(n)
	case n > len(c.list):
		return 0, false
	}
	return c.list[n-1], true
}

const (
	defaultBasis = 2
	defaultScale = time.Second
)

var defaultSchedule = Schedule{
	mode: ModeExponential, basis: defaultBasis, unit: 100 * time.Millisecond,
	cap: 10 * time.Second, random: RandomAlways, flags: hasFirst | hasDefaultPauses,
}

// New returns the schedule of a mode with a basis of 2 and a scale of one
// second, which [Schedule.Basis] and [Schedule.Scale] change. The other
// constructors take the first pause instead.
func New(m Mode) Schedule {
	s := Schedule{mode: m, basis: defaultBasis, unit: defaultScale}
	s.updateDerivedFlags()
	return s
}

func newFromFirstPause(m Mode, first time.Duration, basis float64) Schedule {
	s := Schedule{mode: m, basis: basis, unit: first, flags: hasFirst}
	s.updateDerivedFlags()
	return s
}

// Immediate never pauses.
func Immediate() Schedule { return New(ModeImmediate) }

// Constant pauses for d every time.
func Constant(d time.Duration) Schedule { return newFromFirstPause(ModeConstant, d, defaultBasis) }

// Linear pauses for first × n.
func Linear(first time.Duration) Schedule { return newFromFirstPause(ModeLinear, first, defaultBasis) }

// Exponential pauses for first, and then basis times longer each time.
func Exponential(first time.Duration, basis float64) Schedule {
	return newFromFirstPause(ModeExponential, first, basis)
}

// Polynomial pauses for first × n to the power of basis, which may be negative.
func Polynomial(first time.Duration, basis float64) Schedule {
	return newFromFirstPause(ModePolynomial, first, basis)
}

// Fibonacci pauses for first × 1, 1, 2, 3, 5 and so on.
func Fibonacci(first time.Duration) Schedule {
	return newFromFirstPause(ModeFibonacci, first, defaultBasis)
}

// Custom makes the given pauses, and then ends with [ErrNoMorePauses].
func Custom(pauses ...time.Duration) Schedule {
	return newCustom(&custom{list: slices.Clone(pauses)})
}

// Func takes pause n, counted from 1, from fn, and ends with [ErrNoMorePauses]
// when fn returns false. A negative pause counts as zero. Every run that
// shares the schedule calls fn, perhaps more than once for the same n.
//
// Whether fn ever ends is unknown, so the schedule is not [Schedule.Limited].
// It has no text form.
func Func(fn func(n int) (time.Duration, bool)) Schedule {
	return newCustom(&custom{fn: fn})
}

func newCustom(c *custom) Schedule {
	s := Schedule{mode: ModeCustom, basis: defaultBasis, unit: defaultScale, custom: c}
	s.updateDerivedFlags()
	return s
}

// resolveZero gives the zero Schedule its meaning.
func (s *Schedule) resolveZero() {
	if s.isZero() {
		*s = defaultSchedule
	}
}

func (s *Schedule) isZero() bool { return s.mode == 0 && s.flags == 0 }

// IsZero reports whether s is the zero Schedule.
func (s Schedule) IsZero() bool { return s.isZero() }

// IsDefault reports whether s is the zero Schedule, with at most limits and a
// seed added: nobody has chosen its pauses, so a loop may adapt them.
func (s Schedule) IsDefault() bool { return s.isZero() || s.hasFlag(hasDefaultPauses) }

// updateDerivedFlags must follow every change to s.
func (s *Schedule) updateDerivedFlags() {
	s.flags &^= isInvalid | canReachMaxElapsed
	if s.validate() != nil {
		s.flags |= isInvalid
	} else if s.hasFlag(hasMaxElapsed) && s.reachesMaxElapsed() {
		s.flags |= canReachMaxElapsed
	}
}
