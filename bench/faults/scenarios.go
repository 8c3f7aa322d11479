package faults

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	latency = 50 * time.Millisecond

	virtualDeadline = 30 * time.Second
	socketDeadline  = 10 * time.Second
	attemptTimeout  = 2 * time.Second
)

var shortBody = []byte("ok")

// listScenarios returns the scenarios in the order of docs/faults.md, which describes them.
func listScenarios() []scenario {
	const outageStart, outageEnd, outageInterval = 10 * time.Second, 130 * time.Second, 100 * time.Millisecond
	isFirstReplyLost := func(callIndex int) bool { return isReplyLost(delivery{callIndex: callIndex}) }
	scenarios := []scenario{
		{name: "Restart", usesSockets: true, callCount: 100, arrivalInterval: 40 * time.Millisecond, startServer: startRestartingServer},
		{
			name: "Brown-out", callCount: 2000, arrivalInterval: 20 * time.Millisecond,
			startServer: simulateServer(func() responder {
				capacity := tokenBucket{rate: 25, burst: 5}
				return func(now time.Duration, _ delivery) reply {
					if now >= 5*time.Second && now < 25*time.Second && !capacity.takeToken(now) {
						return reply{status: http.StatusServiceUnavailable}
					}
					return reply{}
				}
			}),
		},
		{
			name: "Long outage", callCount: 1500, arrivalInterval: outageInterval,
			startServer: simulateServer(func() responder {
				return func(now time.Duration, _ delivery) reply {
					if now >= outageStart && now < outageEnd {
						return reply{status: http.StatusServiceUnavailable}
					}
					return reply{}
				}
			}),
			isUnavoidableFailure: func(callIndex int) bool {
				start := time.Duration(callIndex) * outageInterval
				return start >= outageStart && start+virtualDeadline <= outageEnd
			},
		},
		{name: "Rate limit, no hint", callCount: 5000, callerCount: 200, startServer: simulateTokenBucket(0)},
		{name: "Rate limit, Retry-After", callCount: 5000, callerCount: 200, startServer: simulateTokenBucket(time.Second)},
		{name: "Rate limit, fixed window", callCount: 5000, callerCount: 200, startServer: simulateServer(newFixedWindow)},
		{
			name: "Same Retry-After for all", callCount: 1000, callerCount: 1000,
			startServer: simulateServer(func() responder {
				capacity := tokenBucket{rate: 200, burst: 100}
				return func(now time.Duration, _ delivery) reply {
					if now < 5*time.Second || !capacity.takeToken(now) {
						return reply{status: http.StatusServiceUnavailable, retryAfter: 5 * time.Second}
					}
					return reply{}
				}
			}),
		},
		{
			name: "Slow outliers", allowsHedging: true, callCount: 2000, callerCount: 20, deadline: 3 * time.Second, attemptTimeout: 400 * time.Millisecond,
			startServer: simulateServer(func() responder {
				return func(_ time.Duration, d delivery) reply {
					if d.drawUniform() < 0.05 {
						return reply{extraLatency: 10 * time.Second}
					}
					return reply{}
				}
			}),
		},
		{
			name: "Lost replies to POSTs", usesSockets: true, method: http.MethodPost, callCount: 100, callerCount: 10,
			startServer: startReplyLosingServer, isUnavoidableFailure: isFirstReplyLost,
		},
		{
			name: "Lost replies, idempotency key", usesSockets: true, method: http.MethodPost, hasIdempotencyKey: true, callCount: 100, callerCount: 10,
			startServer: startReplyLosingServer,
		},
		{
			name: "Cut downloads", usesSockets: true, callCount: 50, arrivalInterval: 40 * time.Millisecond,
			responseBody: generateDownload(), startServer: startDownloadCuttingServer,
		},
		{name: "Dead HTTP/2 connection", usesSockets: true, callCount: 100, arrivalInterval: 40 * time.Millisecond, startServer: startBlackholeServer},
		{
			name: "HTTP/2 stream resets", usesSockets: true, method: http.MethodPost, callCount: 100, callerCount: 1,
			startServer: startStreamResettingServer, isUnavoidableFailure: isFirstReplyLost,
		},
	}
	for index := range scenarios {
		scenarios[index].fillDefaults()
	}
	return scenarios
}

func (s *scenario) fillDefaults() {
	if s.usesSockets {
		s.deadline = socketDeadline
	}
	s.deadline = cmp.Or(s.deadline, virtualDeadline)
	s.attemptTimeout = cmp.Or(s.attemptTimeout, attemptTimeout)
	s.method = cmp.Or(s.method, http.MethodGet)
	if s.responseBody == nil {
		s.responseBody = shortBody
	}
}

// A responder decides a simulated server's reply. Calls to it are serialized.
type responder func(now time.Duration, d delivery) reply

// The zero reply is a 200.
type reply struct {
	status       int
	retryAfter   time.Duration
	extraLatency time.Duration
}

type tokenBucket struct {
	rate, burst float64
	deficit     float64
	refilledAt  time.Duration
}

func (b *tokenBucket) takeToken(now time.Duration) bool {
	b.deficit, b.refilledAt = max(b.deficit-b.rate*(now-b.refilledAt).Seconds(), 0), now
	if b.deficit+1 > b.burst {
		return false
	}
	b.deficit++
	return true
}

func simulateTokenBucket(retryAfter time.Duration) func(*trial) (http.RoundTripper, func()) {
	return simulateServer(func() responder {
		limit := tokenBucket{rate: 100, burst: 20}
		return func(now time.Duration, _ delivery) reply {
			if !limit.takeToken(now) {
				return reply{status: http.StatusTooManyRequests, retryAfter: retryAfter}
			}
			return reply{}
		}
	})
}

func newFixedWindow() responder {
	const window, quota = 10 * time.Second, 1000
	requestCounts := map[time.Duration]int{}
	return func(now time.Duration, _ delivery) reply {
		start := now.Truncate(window)
		if requestCounts[start]++; requestCounts[start] > quota {
			return reply{status: http.StatusTooManyRequests, retryAfter: start + window - now}
		}
		return reply{}
	}
}

// A simulatedServer answers requests in memory, so that it works in virtual time.
type simulatedServer struct {
	trial   *trial
	mu      sync.Mutex
	respond responder
}

func simulateServer(newResponder func() responder) func(*trial) (http.RoundTripper, func()) {
	return func(t *trial) (http.RoundTripper, func()) {
		return &simulatedServer{trial: t, respond: newResponder()}, func() {}
	}
}

func (s *simulatedServer) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	r := s.respond(time.Since(s.trial.startedAt), s.trial.recordDelivery(req.Header))
	s.mu.Unlock()
	select {
	case <-time.After(latency + r.extraLatency):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	status := cmp.Or(r.status, http.StatusOK)
	resp := &http.Response{
		StatusCode: status, Status: http.StatusText(status), Header: http.Header{}, Request: req,
		Body: io.NopCloser(bytes.NewReader(shortBody)), ContentLength: int64(len(shortBody)),
	}
	if seconds := int(math.Ceil(r.retryAfter.Seconds())); seconds > 0 {
		resp.Header.Set("Retry-After", strconv.Itoa(seconds))
		resp.Header.Set("X-Amz-Retry-After", strconv.Itoa(1000*seconds)) // the one that the AWS SDK reads
	}
	return resp, nil
}
