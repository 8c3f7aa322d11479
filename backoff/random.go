package backoff

import (
	"math/bits"
	"math/rand/v2"
	"time"
)

// A Random is a kind of jitter, so that clients that fail together do not
// retry together. Below, v is the pause that the [Mode] gives.
type Random uint8

// The random kinds. The text form spells them in lower case, without "Random".
const (
	RandomNone         Random = iota // v itself
	RandomAlways                     // from 0 to v
	RandomIncreasing                 // above the previous draw, up to v; the previous draw again where v is not above it
	RandomFirst                      // from 0 to v for the first pause, then v
	RandomEqual                      // from v/2 to v
	RandomDecorrelated               // from the first pause to three times the previous draw, within the cap
)

var randomNames = []string{"none", "always", "increasing", "first", "equal", "decorrelated"}

// String returns the kind's name in the text form.
func (r Random) String() string { return formatEnum(randomNames, int(r), int(r)) }

// applyJitter returns random(v) for pause n. maxBasePause is what the cap leaves for it.
func (s *Schedule) applyJitter(n int, v, previous, maxBasePause time.Duration) time.Duration {
	lo, hi := v, v
	switch s.random {
	case RandomAlways:
		lo = 0
	case RandomIncreasing:
		if v <= previous {
			return previous
		}
		lo = previous + 1
	case RandomFirst:
		if n == 1 {
			lo = 0
		}
	case RandomEqual:
		lo = v - v/2
	case RandomDecorrelated:
		// Capping the range, not the draw, keeps draws from accumulating at the cap.
		first, _ := s.computeBasePause(1)
		lo = clampDuration(first, maxBasePause)
		hi = max(lo, clampDuration(3*float64(max(previous, lo)), maxBasePause))
	}
	return s.drawUniform(lo, hi, uint64(n)<<1)
}

// drawUniform draws from lo to hi, both included. A seeded draw depends only on
// the seed and on stream, so that a Position need not carry a generator.
func (s *Schedule) drawUniform(lo, hi time.Duration, stream uint64) time.Duration {
	if lo >= hi || s.hasFlag(drawsMinimum) {
		return lo
	}
	if s.hasFlag(drawsMaximum) {
		return hi
	}
	var r uint64
	if s.hasFlag(hasSeed) {
		// The first output of PCG is alike for neighbouring seeds.
		g := rand.NewPCG(s.seed, stream)
		g.Uint64()
		r = g.Uint64()
	} else {
		r = rand.Uint64()
	}
	d, _ := bits.Mul64(r, uint64(hi-lo)+1)
	return lo + time.Duration(d)
}

// AddJitter lengthens minimum, a pause that a server has asked for, by a random
// time of at most maxJitter, if s has any jitter and as far as its max-elapsed
// allows. The result is for [Position.Advance].
func (p *Position) AddJitter(s *Schedule, minimum, maxJitter time.Duration) time.Duration {
	if !s.isZero() && s.random == RandomNone && s.jitter == 0 && s.jitterPercent == 0 {
		return minimum
	}
	if s.hasFlag(hasMaxElapsed) {
		maxJitter = min(maxJitter, max(s.maxElapsed-p.Elapsed, minimum)-minimum)
	}
	return addSaturating(minimum, s.drawUniform(0, maxJitter, ^uint64(p.Pauses)))
}

// Bounds returns s with every random draw at its least, and at its greatest.
// Pause n of any run lies between pause n of the two. They have no text form.
func (s Schedule) Bounds() (least, greatest Schedule) {
	s.resolveZero()
	least, greatest = s, s
	if !s.hasFlag(drawsMinimum | drawsMaximum) {
		least.flags |= drawsMinimum
		greatest.flags |= drawsMaximum
	}
	return least, greatest
}
