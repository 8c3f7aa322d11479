package plan

import (
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// bounds holds the two extremes of a policy when every attempt fails. The
// fastest run has the minimum pauses and attempts that fail immediately; the
// slowest has the maximum pauses and attempts that time out.
type bounds struct {
	rows             []row
	isTruncated      bool // there are more retries than rows
	isUnlimited      bool // the policy has no limit
	fastest, slowest termination
}

// A row is one retry.
type row struct {
	pause     durationRange // before it, as the schedule gives it
	start     durationRange // its start, from that of the first attempt
	isCertain bool          // every run makes this retry; otherwise start.upper may be unreachable
}

type durationRange struct{ lower, upper time.Duration }

// A termination describes how a run gave up. reason is nil if the simulation
// stopped first.
type termination struct {
	attempts int
	at       time.Duration
	reason   error
}

func computeBounds(p bide.Policy, rows int) bounds {
	lowerSchedule, upperSchedule := p.Backoff.Bounds()
	b, attempts := bounds{isUnlimited: isUnlimited(p)}, maxAttempts
	if b.isUnlimited {
		attempts = rows + 1
	}
	var fastestStarts, slowestStarts []time.Duration
	fastestStarts, b.fastest = simulateFailures(p, lowerSchedule, false, attempts)
	slowestStarts, b.slowest = simulateFailures(p, upperSchedule, true, attempts)
	b.isTruncated = len(fastestStarts) > rows

	// After the slowest run has ended, other runs still draw from the same range.
	upperSchedule = upperSchedule.MaxElapsed(maxDuration).MaxAttempts(rows + 1)
	lowerCursor, upperCursor := lowerSchedule.Cursor(), upperSchedule.Cursor()
	latestStarts, _ := simulateFailures(bide.Policy{Timeout: p.Timeout, Timing: p.Timing}, upperSchedule, true, rows)
	for i, start := range fastestStarts[:min(len(fastestStarts), rows)] {
		r := row{start: durationRange{start, latestStarts[i]}, isCertain: i < len(slowestStarts)}
		r.pause.lower, _ = lowerCursor.Pause()
		r.pause.upper, _ = upperCursor.Pause()
		if r.isCertain {
			r.start.upper = slowestStarts[i] // LastChance may have shortened its pause
		} else if p.TotalTimeout > 0 {
			r.start.upper = min(r.start.upper, p.TotalTimeout)
		}
		b.rows = append(b.rows, r)
	}
	return b
}

// isUnlimited reports whether p allows a retry even after the maximum sum of pauses.
func isUnlimited(p bide.Policy) bool {
	position := backoff.Position{Elapsed: maxDuration}
	_, err := position.Advance(&p.Backoff, 0)
	return err == nil && p.TotalTimeout == 0 && p.Attempts() == backoff.Unlimited
}

// simulateFailures runs p with the schedule s for at most attempts, and returns
// the start times of the retries that can be shown.
func simulateFailures(p bide.Policy, s backoff.Schedule, timesOut bool, attempts int) (starts []time.Duration, end termination) {
	p.Backoff = s
	r := simulatedRun{policy: p}
	if p.Attempts() == 0 {
		return nil, termination{reason: backoff.ErrMaxAttempts}
	}
	for end.reason == nil && r.progress.Attempts < attempts {
		if end.reason = r.failAttempt(timesOut); end.reason == nil && len(starts) <= maxRows {
			starts = append(starts, r.now)
		}
	}
	end.attempts, end.at = r.progress.Attempts, r.now
	return starts, end
}
