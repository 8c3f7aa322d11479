package backoff

import "time"

// Basis sets the basis of the [Mode]. Only a polynomial's may be negative.
func (s Schedule) Basis(basis float64) Schedule {
	s.resolveZero()
	s.basis = basis
	return s.withCustomPauses()
}

// Scale sets the factor by which f(n) is multiplied. It replaces a
// first pause given to the constructor.
func (s Schedule) Scale(d time.Duration) Schedule {
	s.resolveZero()
	s.unit, s.flags = d, s.flags&^hasFirst
	return s.withCustomPauses()
}

// Offset adds d to every pause.
func (s Schedule) Offset(d time.Duration) Schedule {
	s.resolveZero()
	s.offset = d
	return s.withCustomPauses()
}

// Jitter adds from 0 to d, at random, to every pause.
func (s Schedule) Jitter(d time.Duration) Schedule {
	s.resolveZero()
	s.jitter, s.jitterPercent = d, 0
	return s.withCustomPauses()
}

// JitterPercent adds from 0 to percent of each pause to it, at random. It
// replaces [Schedule.Jitter]. As text, 20 is "jitter=20%".
func (s Schedule) JitterPercent(percent float64) Schedule {
	s.resolveZero()
	s.jitter, s.jitterPercent = 0, percent
	return s.withCustomPauses()
}

// Random sets the kind of jitter.
func (s Schedule) Random(r Random) Schedule {
	s.resolveZero()
	s.random = r
	return s.withCustomPauses()
}

// Seed makes every run draw the same pauses. It is for tests and simulations:
// clients that share a seed retry simultaneously.
func (s Schedule) Seed(seed uint64) Schedule {
	s.resolveZero()
	s.seed = seed
	return s.withFlag(hasSeed)
}

// Cap sets the longest pause, offset and jitter included. It is no limit: the
// schedule continues at the cap. Zero is no cap.
func (s Schedule) Cap(d time.Duration) Schedule {
	s.resolveZero()
	s.cap = d
	return s.withCustomPauses()
}

// MaxAttempts allows n attempts, and so n − 1 pauses. Zero allows no attempt.
func (s Schedule) MaxAttempts(n int) Schedule {
	s.resolveZero()
	s.maxAttempts = n
	return s.withFlag(hasMaxAttempts)
}

// MaxRetries allows n pauses, and so n + 1 attempts.
func (s Schedule) MaxRetries(n int) Schedule {
	s.resolveZero()
	s.maxRetries = n
	return s.withFlag(hasMaxRetries)
}

// MaxElapsed refuses a pause that would take the sum of the pauses above d.
// The time that attempts take does not count.
func (s Schedule) MaxElapsed(d time.Duration) Schedule {
	s.resolveZero()
	s.maxElapsed = d
	return s.withFlag(hasMaxElapsed)
}

func (s Schedule) withFlag(flag optionFlags) Schedule {
	s.flags |= flag
	s.updateDerivedFlags()
	return s
}

func (s Schedule) withCustomPauses() Schedule {
	s.flags &^= hasDefaultPauses
	s.updateDerivedFlags()
	return s
}
