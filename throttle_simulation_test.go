package bide_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
)

var errTooManyRequests = errors.New("status 429")

// A rateLimitedServer simulates a token bucket or, if window is set, a fixed window.
type rateLimitedServer struct {
	rate, burst   float64
	window        time.Duration
	hasRetryAfter bool // one second, or the rest of the window

	latency       time.Duration
	latencyJitter float64 // relative
	rejectsAtOnce bool    // the latency is the handler's, not the network's
}

// A simulation runs calls against a rateLimitedServer in a synctest bubble.
type simulation struct {
	rateLimitedServer
	startedAt time.Time

	mu             sync.Mutex
	random         *rand.Rand
	tokens         float64
	refilledAt     time.Duration
	admittedCount  int
	rejectionCount int
}

func startSimulation(server rateLimitedServer) *simulation {
	return &simulation{
		rateLimitedServer: server, startedAt: time.Now(), random: rand.New(rand.NewPCG(1, 2)),
		tokens: server.burst + server.rate*server.window.Seconds(),
	}
}

func (s *simulation) setRate(rate float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rate = rate
}

func (s *simulation) getCounts() (admittedCount, rejectionCount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.admittedCount, s.rejectionCount
}

func (s *simulation) takeToken() (retryAfter time.Duration, isAdmitted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(s.startedAt)
	retryAfter = time.Second
	if s.window == 0 {
		s.tokens = min(s.burst, s.tokens+s.rate*(now-s.refilledAt).Seconds())
	} else {
		if now/s.window != s.refilledAt/s.window {
			s.tokens = s.rate * s.window.Seconds()
		}
		retryAfter = (s.window - now%s.window + time.Second - 1).Truncate(time.Second)
	}
	s.refilledAt = now
	if s.tokens >= 1 {
		s.tokens--
		s.admittedCount++
		return 0, true
	}
	s.rejectionCount++
	if !s.hasRetryAfter {
		retryAfter = 0
	}
	return retryAfter, false
}

func (s *simulation) drawHalfLatency() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Duration(float64(s.latency/2) * (1 + s.latencyJitter*(2*s.random.Float64()-1)))
}

func (s *simulation) sendRequest() (retryAfter time.Duration, isAdmitted bool) {
	if !s.rejectsAtOnce {
		time.Sleep(s.drawHalfLatency())
		defer time.Sleep(s.drawHalfLatency())
	}
	retryAfter, isAdmitted = s.takeToken()
	if s.rejectsAtOnce && isAdmitted {
		time.Sleep(2 * s.drawHalfLatency())
	}
	return retryAfter, isAdmitted
}

func (s *simulation) runAttempt(ctx context.Context) error {
	if retryAfter, isAdmitted := s.sendRequest(); !isAdmitted {
		return bide.RetryAfter(bide.MarkThrottled(errTooManyRequests), retryAfter)
	}
	return ctx.Err()
}

// newBideCall returns a call under which caller i uses throttles[i%len(throttles)].
func (s *simulation) newBideCall(throttles ...*bide.Throttle) func(int) error {
	return func(callerIndex int) error {
		return bide.Do(context.Background(), bide.Policy{Throttle: throttles[callerIndex%len(throttles)]}, s.runAttempt)
	}
}

type simulationResult struct {
	failureCount      int
	rejectionsPerCall float64
	timeRatio         float64 // over callCount / rate
}

func (r simulationResult) String() string {
	return fmt.Sprintf("%d failed, %.3f rejections a call, %.3f× the minimum time", r.failureCount, r.rejectionsPerCall, r.timeRatio)
}

func (s *simulation) runCalls(callerCount, callCount int, call func(callerIndex int) error) simulationResult {
	var startedCount, failureCount atomic.Int64
	var callers sync.WaitGroup
	for callerIndex := range callerCount {
		callers.Go(func() {
			for startedCount.Add(1) <= int64(callCount) {
				if call(callerIndex) != nil {
					failureCount.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return simulationResult{
		failureCount:      int(failureCount.Load()),
		rejectionsPerCall: float64(s.rejectionCount) / float64(callCount),
		timeRatio:         time.Since(s.startedAt).Seconds() * s.rate / float64(callCount),
	}
}

// startCallers keeps callerCount callers busy until stop is called, which
// returns the number of failed calls.
func startCallers(callerCount int, call func(callerIndex int) error) (stop func() int64) {
	var isStopped atomic.Bool
	var failureCount atomic.Int64
	var callers sync.WaitGroup
	for callerIndex := range callerCount {
		callers.Go(func() {
			for !isStopped.Load() {
				if call(callerIndex) != nil {
					failureCount.Add(1)
				}
			}
		})
	}
	return func() int64 {
		isStopped.Store(true)
		callers.Wait()
		return failureCount.Load()
	}
}

// measureRates returns the admissions and rejections a second during the next duration.
func (s *simulation) measureRates(duration time.Duration) (admitted, rejected float64) {
	admittedBefore, rejectedBefore := s.getCounts()
	time.Sleep(duration)
	admittedAfter, rejectedAfter := s.getCounts()
	return float64(admittedAfter-admittedBefore) / duration.Seconds(), float64(rejectedAfter-rejectedBefore) / duration.Seconds()
}

func checkSimulationResult(t *testing.T, result simulationResult, maxRejectionsPerCall, maxTimeRatio float64) {
	t.Helper()
	t.Log(result)
	if result.failureCount > 0 || result.rejectionsPerCall > maxRejectionsPerCall || result.timeRatio > maxTimeRatio {
		t.Errorf("%v; expected no failure, and at most %.3f and %.3f×", result, maxRejectionsPerCall, maxTimeRatio)
	}
}

const referenceLatency = 50 * time.Millisecond

var referenceWorkloads = []struct {
	name                   string
	server                 rateLimitedServer
	callerCount, callCount int
	maxRejectionsPerCall   float64
}{
	{"100 a second", rateLimitedServer{rate: 100, burst: 20, latency: referenceLatency}, 200, 10_000, 0.05},
	{"100 a second, Retry-After", rateLimitedServer{rate: 100, burst: 20, hasRetryAfter: true, latency: referenceLatency}, 200, 10_000, 0.05},
	{"1000 in 10 s, Retry-After", rateLimitedServer{rate: 100, window: 10 * time.Second, hasRetryAfter: true, latency: referenceLatency}, 200, 10_000, 0.05},
	{"5 a second", rateLimitedServer{rate: 5, burst: 5, latency: referenceLatency}, 50, 600, 0.1},
	{"1000 a second, Retry-After", rateLimitedServer{rate: 1000, burst: 100, hasRetryAfter: true, latency: referenceLatency}, 500, 60_000, 0.05},
}

func TestThrottleMeetsReferenceTargets(t *testing.T) {
	for _, workload := range referenceWorkloads {
		t.Run(workload.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startSimulation(workload.server)
				result := s.runCalls(workload.callerCount, workload.callCount, s.newBideCall(new(bide.Throttle)))
				checkSimulationResult(t, result, workload.maxRejectionsPerCall, 1.12)
			})
		})
	}
}

func TestThrottleConvergesOnRandomWorkloads(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 0))
	drawLogUniform := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	const workloadCount = 25
	for index := range workloadCount {
		rate := math.Pow(10_000, float64(index)/(workloadCount-1))
		server := rateLimitedServer{
			rate:          rate,
			burst:         max(2, rate*drawLogUniform(0.1, 2)),
			hasRetryAfter: random.IntN(2) == 0,
			latency:       time.Duration(drawLogUniform(0.002, min(1, 200/rate)) * float64(time.Second)),
			latencyJitter: 0.3 * random.Float64(),
			rejectsAtOnce: random.IntN(2) == 0,
		}
		callerCount := int(max(2, rate*server.latency.Seconds()) * drawLogUniform(2, 20))
		seconds := max(min(60, 100_000/rate), 600/rate)
		callCount := int(rate * seconds)
		t.Run(fmt.Sprintf("%.1f a second", rate), func(t *testing.T) {
			t.Logf("%d callers, %+v", callerCount, server)
			synctest.Test(t, func(t *testing.T) {
				s := startSimulation(server)
				result := s.runCalls(callerCount, callCount, s.newBideCall(new(bide.Throttle)))
				// No client can avoid the first burst, or the seconds of finding the limit.
				const searchSeconds = 6
				checkSimulationResult(t, result, 0.05+float64(callerCount)/float64(callCount), 1.12+searchSeconds/seconds)
			})
		})
	}
}

func TestThrottlePacesOneSecondWindows(t *testing.T) {
	for _, hasRetryAfter := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := startSimulation(rateLimitedServer{rate: 100, window: time.Second, hasRetryAfter: hasRetryAfter, latency: referenceLatency})
			checkSimulationResult(t, s.runCalls(200, 10_000, s.newBideCall(new(bide.Throttle))), 0.05, 1.15)
		})
	}
}

// runWithAndWithoutRetryAfter runs test against a limit of 100 a second.
func runWithAndWithoutRetryAfter(t *testing.T, test func(*testing.T, *simulation)) {
	for _, hasRetryAfter := range []bool{false, true} {
		t.Run(fmt.Sprint("hasRetryAfter=", hasRetryAfter), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, startSimulation(rateLimitedServer{rate: 100, burst: 20, hasRetryAfter: hasRetryAfter, latency: referenceLatency}))
			})
		})
	}
}

func TestThrottleFollowsLimitThatHalvesAndLifts(t *testing.T) {
	runWithAndWithoutRetryAfter(t, func(t *testing.T, s *simulation) {
		const callerCount = 25 // 500 calls a second when unpaced
		var throttle bide.Throttle
		stop := startCallers(callerCount, s.newBideCall(&throttle))
		time.Sleep(30 * time.Second)

		s.setRate(50)
		admitted, rejected := s.measureRates(time.Minute)
		t.Logf("halved: %.1f admitted and %.2f rejected a second", admitted, rejected)
		if admitted < 50/1.12 || rejected > 0.05*admitted {
			t.Error("expected at least 44.6 admitted a second, and at most 5% rejected")
		}

		s.setRate(1e6)
		s.mu.Lock()
		s.burst = callerCount
		s.mu.Unlock()
		liftedAt := time.Now()
		for !math.IsInf(throttle.GetRate(), 1) && time.Since(liftedAt) < 2*time.Minute {
			time.Sleep(time.Second)
		}
		t.Logf("lifted: pacing ended after %v", time.Since(liftedAt))
		if admitted, _ := s.measureRates(time.Second); admitted < 475 || !math.IsInf(throttle.GetRate(), 1) {
			t.Errorf("%v admitted a second at a rate of %v, expected 500 and no pacing", admitted, throttle.GetRate())
		}
		if failureCount := stop(); failureCount > 0 {
			t.Errorf("%d calls failed", failureCount)
		}
	})
}

// Which Throttle a rejection reaches is random, so the bounds apply to the median run.
func TestFourThrottlesShareOneLimit(t *testing.T) {
	const runCount, callCount = 5, 10_000
	for _, hasRetryAfter := range []bool{false, true} {
		var rejectionRatios, timeRatios, smallestShares []float64
		for range runCount {
			synctest.Test(t, func(t *testing.T) {
				s := startSimulation(rateLimitedServer{rate: 100, burst: 20, hasRetryAfter: hasRetryAfter, latency: referenceLatency})
				call := s.newBideCall(new(bide.Throttle), new(bide.Throttle), new(bide.Throttle), new(bide.Throttle))
				var counts [4]atomic.Int64
				result := s.runCalls(100, callCount, func(callerIndex int) error {
					counts[callerIndex%4].Add(1)
					return call(callerIndex)
				})
				if result.failureCount > 0 {
					t.Errorf("hasRetryAfter=%v: %v", hasRetryAfter, result)
				}
				rejectionRatios, timeRatios = append(rejectionRatios, result.rejectionsPerCall), append(timeRatios, result.timeRatio)
				smallestCount := min(counts[0].Load(), counts[1].Load(), counts[2].Load(), counts[3].Load())
				smallestShares = append(smallestShares, float64(smallestCount)/callCount)
			})
		}
		getMedian := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[runCount/2] }
		checkSimulationResult(t, simulationResult{rejectionsPerCall: getMedian(rejectionRatios), timeRatio: getMedian(timeRatios)}, 0.05, 1.12)
		if share := getMedian(smallestShares); share < 0.1 {
			t.Errorf("hasRetryAfter=%v: one Throttle made %.2f of the calls, expected at least 0.1", hasRetryAfter, share)
		}
	}
}

func TestThrottleRecoversFromOneStrayRejection(t *testing.T) {
	for _, callerCount := range []int{1, 10, 100} {
		synctest.Test(t, func(t *testing.T) {
			s := startSimulation(rateLimitedServer{rate: 1e6, burst: 1e6, latency: referenceLatency})
			var throttle bide.Throttle
			stop := startCallers(callerCount, s.newBideCall(&throttle))
			before, _ := s.measureRates(5 * time.Second)
			rejectOnce(t, &throttle, 0)
			after, _ := s.measureRates(5 * time.Second)
			time.Sleep(7 * time.Second)
			if after < 0.95*before || !math.IsInf(throttle.GetRate(), 1) {
				t.Errorf("%d callers: from %v to %v calls a second, then a rate of %v; expected a loss under 5%%, then no pacing", callerCount, before, after, throttle.GetRate())
			}
			stop()
		})
	}
}

func TestThrottleRecoversAfterEverythingWasRejected(t *testing.T) {
	runWithAndWithoutRetryAfter(t, func(t *testing.T, s *simulation) {
		stop := startCallers(50, s.newBideCall(new(bide.Throttle)))
		defer stop()
		time.Sleep(30 * time.Second)
		s.setRate(0)
		if _, rejected := s.measureRates(5 * time.Minute); rejected > 1.1 {
			t.Errorf("%v rejections a second during the outage, expected about 1", rejected)
		}
		s.setRate(100)
		time.Sleep(40 * time.Second)
		if admitted, _ := s.measureRates(20 * time.Second); admitted < 80 {
			t.Errorf("%v admitted a second after the outage, expected at least 80", admitted)
		}
	})
}

func TestThrottleKeepsGoodputWhileCallsArriveFasterThanLimit(t *testing.T) {
	runWithAndWithoutRetryAfter(t, func(t *testing.T, s *simulation) {
		policy := bide.Policy{Throttle: new(bide.Throttle), TotalTimeout: 3 * time.Second}
		var successCount atomic.Int64
		var calls sync.WaitGroup
		for range 60 * 200 {
			calls.Go(func() {
				if bide.Do(t.Context(), policy, s.runAttempt) == nil {
					successCount.Add(1)
				}
			})
			time.Sleep(time.Second / 200)
		}
		calls.Wait()
		if count := successCount.Load(); count < 5400 {
			t.Errorf("%d calls succeeded in a minute at a limit of 100 a second, expected at least 5400", count)
		}
	})
}

// During an outage each call reaches the front of the queue just before its
// deadline, which interrupts its attempt. That says nothing of the server's limit.
func TestThrottleRecoversFromOutageWhileDeadlinesInterruptAttempts(t *testing.T) {
	const (
		outageStart, outageEnd = 10 * time.Second, 130 * time.Second
		callTimeout, latency   = 30 * time.Second, 50 * time.Millisecond
	)
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			policy := bide.Policy{Throttle: new(bide.Throttle), TotalTimeout: callTimeout}
			policy.Backoff = policy.Backoff.Seed(seed)
			start, random := time.Now(), rand.New(rand.NewPCG(seed, 0))
			runAttempt := func(ctx context.Context) error {
				elapsed := time.Since(start)
				select {
				case <-time.After(latency):
				case <-ctx.Done():
					return ctx.Err()
				}
				if outageStart <= elapsed && elapsed < outageEnd {
					return bide.MarkThrottled(errTooManyRequests)
				}
				return nil
			}
			var calls sync.WaitGroup
			var lateFailureCount atomic.Int64
			for time.Since(start) < outageEnd+callTimeout {
				calls.Go(func() {
					if bide.Do(t.Context(), policy, runAttempt) != nil && time.Since(start) > outageEnd+5*time.Second {
						lateFailureCount.Add(1)
					}
				})
				time.Sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
			}
			calls.Wait()
			if count := lateFailureCount.Load(); count > 5 {
				t.Errorf("seed %d: %d calls failed over 5s after the outage, expected at most 5", seed, count)
			}
		})
	}
}
