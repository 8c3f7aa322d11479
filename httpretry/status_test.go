package httpretry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/httpretry"
)

func TestParseRetryAfter(t *testing.T) {
	const noHint = -1
	for _, c := range []struct {
		status   int
		header   string
		expected time.Duration
	}{
		{429, "", noHint},
		{429, "Retry-After: 0", 0},
		{429, "Retry-After: -5", noHint},
		{429, "Retry-After: 2023-11-14T22:13:50Z", 30 * time.Second},
		{429, "Retry-After: 2023-11-14T23:13:50.5+01:00", 30500 * time.Millisecond},
		{429, "Retry-After: 2023-11-14T22:14Z", 40 * time.Second},
		{429, "Retry-After: Tue, 14 Nov 2023 22:13:50 +0000", 30 * time.Second},
		{429, "retry-after-ms: 1500|Retry-After: 2", 1500 * time.Millisecond},
		{429, "x-ms-retry-after-ms: 250", 250 * time.Millisecond},
		{429, "retry-after-ms: soon|Retry-After: 2", 2 * time.Second},
		{429, "Retry-After: 2|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 60", 2 * time.Second},
		{403, "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1700000030", 30 * time.Second},
		{429, "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1700000030250", 30250 * time.Millisecond},
		{429, "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1600000000", 0},
		{429, "X-RateLimit-Remaining: 0.0|X-RateLimit-Reset: 30", 30 * time.Second},
		{429, "X-RateLimit-Remaining: 0|X-RateLimit-Reset: -30", noHint},
		{429, "X-RateLimit-Remaining: 0|X-RateLimit-Reset: " + strings.Repeat("9", 400), math.MaxInt64 - 1700000000*time.Second},
		{429, "X-RateLimit-Remaining: 7|X-RateLimit-Reset: 30", noHint},
		{429, "X-RateLimit-Reset: 30", 30 * time.Second},
		{500, "X-RateLimit-Reset: 30", noHint},
		{429, "X-Rate-Limit-Remaining: 0|X-Rate-Limit-Reset: 1700000030", 30 * time.Second},
		{429, "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1700000030|X-RateLimit-Reset-After: 1.5", 1500 * time.Millisecond},
		{429, "RateLimit-Remaining: 0|RateLimit-Reset: 30|RateLimit-ResetTime: Tue, 14 Nov 2023 22:13:50 GMT", 30 * time.Second},
		{429, "x-ratelimit-remaining-requests: 0|x-ratelimit-reset-requests: 1.5s|x-ratelimit-remaining-tokens: 9|x-ratelimit-reset-tokens: 6m0s", 1500 * time.Millisecond},
		{429, "anthropic-ratelimit-tokens-remaining: 0|anthropic-ratelimit-tokens-reset: 2023-11-14T22:13:50Z", 30 * time.Second},
		{429, `RateLimit: "burst";r=0;t=3, "minute"; r=0; t=30, "day";r=9;t=3600`, 30 * time.Second},
		{429, `RateLimit: "burst";r=5;t=3`, noHint},
		{429, "RateLimit: limit=100, remaining=0, reset=30", 30 * time.Second},
	} {
		resp := newResponse(c.status, "Date", "Tue, 14 Nov 2023 22:13:20 GMT") // Unix time 1700000000
		for line := range strings.SplitSeq(c.header, "|") {
			name, value, _ := strings.Cut(line, ":")
			resp.Header.Add(name, value)
		}
		actual, ok := httpretry.ParseRetryAfter(resp)
		if ok != (c.expected != noHint) || actual != max(c.expected, 0) {
			t.Errorf("%d with %q: got %v, %v; expected %v", c.status, c.header, actual, ok, c.expected)
		}
	}
}

func FuzzParseRetryAfter(f *testing.F) {
	f.Add("1700000030", `"a";r=0;t=3`, "Tue, 14 Nov 2023 22:13:20 GMT")
	f.Add("-1s", "remaining=0,reset=1e9", "")
	f.Fuzz(func(t *testing.T, reset, rateLimit, date string) {
		pause, ok := httpretry.ParseRetryAfter(newResponse(429, "X-RateLimit-Reset", reset, "RateLimit", rateLimit, "Date", date))
		if pause < 0 || !ok && pause != 0 {
			t.Errorf("got %v, %v", pause, ok)
		}
	})
}

func TestRateLimitResetCausesOnePause(t *testing.T) {
	for _, status := range []int{429, 403} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			reset := start.Add(40 * time.Second)
			transport := httpretry.Transport{ShouldRetry: func(a httpretry.Attempt) bool { return a.Retryable || a.Response.StatusCode == http.StatusForbidden }}
			client, requestCount := newStubClient(transport, func(int, *http.Request) (*http.Response, error) {
				if time.Now().Before(reset) {
					return newResponse(status, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", fmt.Sprint(reset.Unix())), nil
				}
				return newResponse(200), nil
			})
			assertResponse(t, client, newRequest(t, "GET", stubURL, ""), 200, "body")
			assertEqual(t, "requests", requestCount.Load(), 2)
			assertEqual(t, "the jitter is at most a quarter", time.Since(start) <= 50*time.Second, true)
		})
	}
}

func TestWhichResponsesAreThrottled(t *testing.T) {
	for _, c := range []struct {
		method, retryAfter string
		status             int
		expected           bool
	}{
		{"GET", "", 429, true}, {"POST", "1", 429, true}, {"GET", "1", 503, true}, {"POST", "1", 503, true}, {"GET", "1", 529, true},
		{"GET", "", 503, false}, {"GET", "1", 500, false}, {"GET", "1", 403, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPolicy(5)
			p.Throttle = new(bide.Throttle)
			client, _ := newStubClient(httpretry.Transport{Policy: p}, newStatusStub(c.status, "Retry-After", c.retryAfter))
			for range 5 {
				assertResponse(t, client, newRequest(t, c.method, stubURL, ""), c.status, "body")
			}
			assertEqual(t, fmt.Sprint(c, " is paced"), !math.IsInf(p.Throttle.GetRate(), 1), c.expected)
		})
	}
}

func TestConflictIsRetriedOnlyAfterAnUnresolvedAttempt(t *testing.T) {
	for _, c := range []struct {
		key            []string
		statuses       []int // zero is a lost connection
		expectedStatus int
	}{
		{[]string{"k"}, []int{0, 409, 409, 200}, 200},
		{[]string{"k"}, []int{504, 409, 200}, 200},
		{[]string{"k"}, []int{409, 200}, 409},
		{[]string{"k"}, []int{429, 409, 200}, 409},
		{nil, []int{0, 409, 200}, 409},
	} {
		client, _ := newStubClient(httpretry.Transport{Policy: newPolicy(5)}, func(n int, _ *http.Request) (*http.Response, error) {
			if c.statuses[n-1] == 0 {
				return nil, io.EOF
			}
			return newResponse(c.statuses[n-1]), nil
		})
		req := newRequest(t, "POST", stubURL, "pay")
		req.Header["Idempotency-Key"] = c.key
		assertResponse(t, client, req, c.expectedStatus, "body")
	}
}

func TestConflictIsRetriedAfterAResend(t *testing.T) {
	s := startServerWithIdlePool(t, "http", 1, newPolicy(2), nil, func(n int, w http.ResponseWriter, _ *http.Request) {
		switch n {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			w.WriteHeader(http.StatusConflict)
		}
	})
	req := newRequest(t, "POST", s.URL, "pay")
	req.Header.Set("Idempotency-Key", "k")
	assertResponse(t, s.client, req, 200, "")
}

func TestCheckResponseInAnOuterLoop(t *testing.T) {
	declineInnerLoop := func(err error) bool { return !errors.As(err, new(*bide.Error)) }
	for _, c := range []struct {
		method           string
		status           int
		hasTransport     bool
		retryIf          func(error) bool
		expectedRequests int64
		expectedElapsed  time.Duration
	}{
		{"GET", 304, false, nil, 1, 0},
		{"GET", 404, false, nil, 1, 0},
		{"POST", 503, false, nil, 1, 0},
		{"POST", 429, false, nil, 3, 2 * time.Second},
		{"GET", 503, false, declineInnerLoop, 3, 2 * time.Second},
		{"GET", 404, true, nil, 1, 0},
		{"POST", 503, true, nil, 1, 0},
		{"GET", 503, true, nil, 6, 5 * time.Second},
		{"GET", 503, true, declineInnerLoop, 2, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			base := &stubTransport{stub: func(_ int, req *http.Request) (*http.Response, error) {
				resp := newResponse(c.status, "Retry-After", "1")
				resp.Request = req
				return resp, nil
			}}
			client := &http.Client{Transport: base, Timeout: time.Hour}
			if c.hasTransport {
				client.Transport = &httpretry.Transport{Base: cloningTransport{base}, Policy: newPolicy(2)}
			}
			start := time.Now()
			err := bide.Do(t.Context(), bide.Policy{Backoff: backoff.Immediate().MaxAttempts(3), RetryIf: c.retryIf}, func(context.Context) error {
				resp, err := client.Do(newRequest(t, c.method, stubURL, ""))
				if err != nil {
					return err
				}
				defer resp.Body.Close()
				return httpretry.CheckResponse(resp)
			})
			statusErr, ok := errors.AsType[*httpretry.StatusError](err)
			assertEqual(t, "has the status", ok && statusErr.Code == c.status, c.status >= 400)
			assertEqual(t, fmt.Sprint(c, " requests"), base.calls.Load(), c.expectedRequests)
			assertEqual(t, fmt.Sprint(c, " elapsed"), time.Since(start), c.expectedElapsed)
		})
	}
}

func TestHooksSeeABareStatusError(t *testing.T) {
	for status, expectedAttempts := range map[int]int{200: 1, 404: 1, 429: 3, 503: 3} {
		synctest.Test(t, func(t *testing.T) {
			assertBare := func(err error) bool {
				assertEqual(t, "the error's type", fmt.Sprintf("%T", err), "*httpretry.StatusError")
				return true
			}
			var outcomes []bide.Outcome
			p := newPolicy(3)
			p.RetryIf = assertBare
			p.OnRetry = func(_ context.Context, r bide.Retry) { assertBare(r.Err) }
			p.OnDone = func(_ context.Context, o bide.Outcome) { outcomes = append(outcomes, o) }
			client, _ := newStubClient(httpretry.Transport{Policy: p}, func(n int, req *http.Request) (*http.Response, error) {
				assertEqual(t, "attempt number", bide.GetAttemptNumber(req.Context()), n)
				return newResponse(status, "Retry-After", "1"), nil
			})
			assertResponse(t, client, newRequest(t, "GET", stubURL, ""), status, "body")
			assertEqual(t, "OnDone calls", len(outcomes), 1)
			assertEqual(t, "attempts", outcomes[0].Attempts, expectedAttempts)
			loopErr, ok := errors.AsType[*bide.Error](outcomes[0].Err)
			assertEqual(t, "has failed", ok && assertBare(loopErr.Last), status != 200)
		})
	}
}
