package bide

import (
	"time"

	"github.com/bide/bide/backoff"
)

// longestThrottledPauseIndex is the index of the last pause that the default
// attempt limit allows. Throttled pauses stop growing there.
const longestThrottledPauseIndex = defaultAttempts - 2

// computeThrottledPause returns the minimum pause after a throttled failure,
// before jitter, and zero after any other.
// Rate limits are counted over seconds, so the default schedule would use up its
// attempts before one lifts. It waits 1, 2, 4 and 8 seconds instead.
func computeThrottledPause(p *Policy, position backoff.Position, hints retryHints) time.Duration {
	if !hints.hasFlag(isThrottled) || !p.Backoff.IsDefault() {
		return 0
	}
	pause := time.Second << min(max(position.Pauses, 0), longestThrottledPauseIndex)
	// A RetryAfter of that order is taken as exact: it may be the end of a window.
	// One that is far shorter has already proved too short for this call.
	isRetryAfterExact := hints.retryAfter > 0 && (position.Pauses == 0 || hints.retryAfter >= pause/2)
	if isRetryAfterExact {
		return 0
	}
	return pause
}

// getMaxRetryAfterJitter returns how much later than its RetryAfter a call may
// retry. A fixed window's quota goes to the first callers to return, so each
// further rejection moves a throttled call ahead of those rejected less often.
func getMaxRetryAfterJitter(position backoff.Position, hints retryHints) time.Duration {
	maxJitter := hints.retryAfter / 4
	if hints.hasFlag(isThrottled) {
		maxJitter >>= 2 * min(max(position.Pauses, 0), 2)
	}
	return maxJitter
}
