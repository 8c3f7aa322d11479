package bide

import (
	"math"
	"time"
)

// A rateController estimates the rate that a server admits. It reads no clock
// and takes no lock.
//
// Its time is divided into epochs. A rejection that follows an admitted attempt
// ends the epoch. The server's limit was exhausted at both ends of the epoch,
// so the attempts admitted in between measure it, and the rate drops to just
// below that estimate. Attempts that were already running form the rejected
// round: their rejections refine the estimate, and do not lower it again.
//
// Admitted attempts then raise the rate, at a relative speed proportional to
// (uncertainty + growth)². Uncertainty is the disagreement among recent
// estimates, and growth is the rise in this epoch, both as natural logarithms.
// So a rough estimate is corrected quickly, a close one is probed slowly, and a
// lifted limit is found at an accelerating speed.
//
// A fixed multiplicative decrease (AIMD, CUBIC) needs many rejections to
// converge, which is too slow when each one costs a RetryAfter.
type rateController struct {
	rate      float64       // attempts a second
	backoff   float64       // divides rate while no attempt is admitted; at least 1
	probeTime time.Duration // the time constant of growth
	estimate  rateEstimate

	lastSequence    uint64 // of the latest permit
	epochSequence   uint64 // of the last permit before this epoch
	backoffSequence uint64 // of the last permit before backoff changed
	hasAdmitted     bool   // in this epoch
	rejectionCount  int    // since round.first, inclusive
	round           rejectedRound

	// The period over which the first rate was measured; 0 after the first epoch.
	initialWindow time.Duration
}

type rateEstimate struct{ limit, uncertainty float64 }

// A rejectedRound describes the rejections that ended the previous epoch.
type rejectedRound struct {
	first, last    throttlePermit // in order of issue
	rejectionCount int
	retryAfter     time.Duration

	// The controller's values in the previous epoch.
	rate          float64
	estimate      rateEstimate
	epochSequence uint64
}

const (
	minThrottleRate     = 0.1
	minInitialRate      = 1
	maxThrottleRate     = 1e9
	estimateUtilization = 0.98 // the rate at the start of an epoch, over the estimate

	// backoff lowers the rate to outageProbeRate, or by minBackoffLimit if that is lower.
	outageProbeRate = 1
	minBackoffLimit = 4

	minUncertainty   = 0.05
	maxUncertainty   = math.Ln2
	uncertaintyDecay = 0.2 // the share that the next epoch inherits

	// probeTime is probeTimeFactor times the delay that the last rejection caused,
	// so that costly rejections are rare.
	probeTimeFactor = 4
	minProbeTime    = 500 * time.Millisecond
	maxProbeTime    = 10 * time.Second
	minProbeCount   = 12 // the least number of attempts that probeTime stands for

	maxGrowthPerSecond  = 2 * math.Ln2 // two doublings
	maxGrowthPerAttempt = 0.5

	// holdCredit is the share of a hold during which the server is assumed to have
	// saved up capacity. If it saves more, the estimate is too high, but then the
	// next hold costs no throughput either.
	holdCredit = 0.1

	// Processes that share a limit get their rejections at random, so one short
	// epoch is weak evidence, and acting on it starves some of them. If rejections
	// are sparse and cost no hold, the estimate falls by small steps.
	maxSparseRejections    = 2
	minSparseEstimateRatio = 0.95

	minRoundSampleSize = 3 // admitted attempts that a round needs to be a measurement
)

func (c *rateController) getRate() float64 {
	return max(c.rate/c.backoff, min(c.rate/minBackoffLimit, outageProbeRate), minThrottleRate)
}

func (c *rateController) getInterval() time.Duration {
	return time.Duration(float64(time.Second) / c.getRate())
}

func (c *rateController) issuePermit(now time.Time) throttlePermit {
	c.lastSequence++
	return throttlePermit{sequence: c.lastSequence, issuedAt: now}
}

// startPacing begins the first epoch, in which the rate grows at full speed.
// The server admitted admittedCount unpaced attempts during window.
func (c *rateController) startPacing(admittedCount int64, window time.Duration, now time.Time, retryAfter time.Duration) {
	rejected := c.issuePermit(now)
	window = max(window+retryAfter, time.Second)
	rate := max(float64(admittedCount)/window.Seconds(), minInitialRate)
	*c = rateController{
		estimate:      rateEstimate{limit: rate, uncertainty: math.Inf(1)},
		rate:          rate,
		lastSequence:  rejected.sequence,
		initialWindow: window,
	}
	c.startEpoch(rejected, retryAfter)
}

func (c *rateController) startEpoch(rejected throttlePermit, retryAfter time.Duration) {
	c.round = rejectedRound{
		first: rejected, last: rejected, rejectionCount: 1, retryAfter: retryAfter,
		rate: c.rate, estimate: c.estimate, epochSequence: c.epochSequence,
	}
	c.epochSequence, c.backoffSequence = c.lastSequence, c.lastSequence
	c.backoff, c.hasAdmitted, c.rejectionCount = 1, false, 1
}

func (c *rateController) recordAdmitted(permit throttlePermit) {
	if permit.sequence <= c.epochSequence {
		if c.initialWindow > 0 {
			c.rate += 1 / c.initialWindow.Seconds()
		}
		return
	}
	if !c.hasAdmitted {
		c.hasAdmitted = true
		delay := permit.issuedAt.Sub(c.round.first.issuedAt)
		c.probeTime = min(max(probeTimeFactor*delay, minProbeTime), maxProbeTime)
	}
	if permit.sequence > c.backoffSequence {
		c.backoff = 1
	}
	distance := c.estimate.uncertainty + max(0, math.Log(c.rate/(c.estimate.limit*estimateUtilization)))
	growth := distance * distance / max(c.rate*c.probeTime.Seconds(), minProbeCount)
	c.rate = min(c.rate*(1+min(growth, maxGrowthPerSecond/c.rate, maxGrowthPerAttempt)), maxThrottleRate)
}

func (c *rateController) recordRejected(permit throttlePermit, retryAfter time.Duration) {
	switch {
	case permit.sequence <= c.epochSequence:
		if c.initialWindow == 0 && permit.sequence > c.round.epochSequence {
			c.rejectionCount++
			c.extendRound(permit)
		}
	case !c.hasAdmitted:
		// A fixed window is used up, or the server is rejecting everything. Neither
		// says what the rate will be afterwards, so this slowdown is temporary.
		c.rejectionCount++
		if permit.sequence > c.backoffSequence {
			c.backoff, c.backoffSequence = 2*c.backoff, c.lastSequence
		}
	default:
		c.endEpoch(permit, retryAfter)
	}
}

func (c *rateController) endEpoch(rejected throttlePermit, retryAfter time.Duration) {
	admittedCount := float64(rejected.sequence-c.round.first.sequence) - float64(c.rejectionCount)
	seconds := rejected.issuedAt.Sub(c.round.first.issuedAt).Seconds() - (1-holdCredit)*c.round.retryAfter.Seconds()
	// The average understates the limit if callers were idle, or if it was lifted.
	limit := max(admittedCount/max(seconds, 1/maxThrottleRate), c.rate/2)
	if retryAfter == 0 && c.initialWindow == 0 && c.rejectionCount <= maxSparseRejections {
		limit = max(limit, minSparseEstimateRatio*min(c.rate, c.estimate.limit))
	}
	c.initialWindow = 0
	c.startEpoch(rejected, retryAfter)
	c.setEstimate(limit, math.Log(c.rate/limit))
}

// extendRound adds a rejection to the round. The limit is exhausted throughout
// a round, so what the server admits during one is a direct measurement.
func (c *rateController) extendRound(rejected throttlePermit) {
	round := &c.round
	round.rejectionCount++
	if rejected.sequence < round.first.sequence {
		round.first = rejected
	}
	if rejected.sequence > round.last.sequence {
		round.last = rejected
	}
	admittedCount := float64(round.last.sequence-round.first.sequence+1) - float64(round.rejectionCount)
	if duration := round.last.issuedAt.Sub(round.first.issuedAt); admittedCount >= minRoundSampleSize && duration > 0 {
		c.setEstimate(admittedCount/duration.Seconds(), 1/admittedCount+2*minUncertainty)
	}
}

// setEstimate lowers the rate to just below limit, a measurement whose relative
// error is at most maxError.
func (c *rateController) setEstimate(limit, maxError float64) {
	previous := c.round.estimate
	limit = max(min(limit, c.round.rate), minThrottleRate)
	uncertainty := min(uncertaintyDecay*previous.uncertainty+math.Abs(math.Log(limit/previous.limit)), maxError)

	// Rejections that continue as the rate falls may be unrelated to the rate.
	// Faster growth keeps them from lowering it without end.
	isFalling := limit < 0.99*previous.limit && c.round.rate < 1.03*previous.limit
	if isFalling && c.round.retryAfter == 0 {
		uncertainty = max(uncertainty, 2*previous.uncertainty)
	}
	c.estimate = rateEstimate{limit, min(max(uncertainty, minUncertainty), maxUncertainty)}
	c.rate = limit * estimateUtilization
}
