package backoff

import "math"

// A LimitError says which limit ended a schedule.
type LimitError string

// The limits that end a schedule.
const (
	ErrMaxAttempts  LimitError = "max-attempts reached"
	ErrMaxRetries   LimitError = "max-retries reached"
	ErrMaxElapsed   LimitError = "max-elapsed reached"
	ErrNoMorePauses LimitError = "no more pauses" // a custom list or function ended
)

// Error names the limit.
func (e LimitError) Error() string { return string(e) }

// Limited reports whether s says when to stop: it has a limit, which may be
// [Unlimited], or it is a list. A [Schedule.MaxElapsed] that the pauses may
// never add up to is no limit.
func (s Schedule) Limited() bool {
	return s.hasFlag(hasMaxAttempts|hasMaxRetries|canReachMaxElapsed) || s.custom != nil && s.custom.fn == nil
}

// Attempts returns the most attempts that s allows, or [Unlimited].
// [Schedule.MaxElapsed] or a [Func] may end a run sooner. An invalid schedule
// allows none.
func (s Schedule) Attempts() int { return new(Position).Remaining(&s) }

// Remaining returns the most attempts that s still allows, once the pauses up
// to p have been taken: at the start, [Schedule.Attempts].
func (p *Position) Remaining(s *Schedule) int {
	if s.hasFlag(isInvalid) {
		return 0
	}
	pauseCount := Unlimited - 1
	if s.hasFlag(hasMaxAttempts) {
		pauseCount = s.maxAttempts - 1
	}
	if s.hasFlag(hasMaxRetries) {
		pauseCount = min(pauseCount, s.maxRetries)
	}
	if s.custom != nil && s.custom.fn == nil {
		pauseCount = min(pauseCount, len(s.custom.list))
	}
	return pauseCount + 1 - p.Pauses
}

// maxSimulatedPauses bounds the work of reachesMaxElapsed on pauses that shrink.
const maxSimulatedPauses = 10_000

// reachesMaxElapsed reports whether max-elapsed ends every run of s, or is
// explicitly unlimited. A function's pauses are assumed to reach it.
func (s *Schedule) reachesMaxElapsed() bool {
	if s.maxElapsed == maxDuration || s.offset > 0 || s.jitter > 0 || s.mode == ModeCustom {
		return true
	}
	pauseNumber := math.MaxInt32
	if s.random == RandomIncreasing || s.random == RandomDecorrelated {
		pauseNumber = 1 // later draws build on the first
	}
	if pause, _ := s.computeBasePause(pauseNumber); pause >= 1 {
		return true
	}
	shortest, _ := s.Bounds()
	shortest.flags &^= hasMaxAttempts | hasMaxRetries
	var position Position
	for range maxSimulatedPauses {
		if pause, err := position.Advance(&shortest, 0); pause == 0 {
			return err != nil
		}
	}
	return false
}
