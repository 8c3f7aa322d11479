package httpretry_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/httpretry"
)

func newStatusStub(status int, header ...string) stub {
	return func(int, *http.Request) (*http.Response, error) { return newResponse(status, header...), nil }
}

func waitForCancellation(_ int, req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestWhichStatusesAreRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for status := 200; status < 600; status++ {
			for method, retried := range map[string][]int{"GET": {408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 527, 529}, "POST": {429}} {
				c, calls := newStubClient(httpretry.Transport{}, newStatusStub(status))
				assertResponse(t, c, newRequest(t, method, stubURL, "abc"), status, "body")
				if expected := map[bool]int64{true: 5, false: 1}[slices.Contains(retried, status)]; calls.Load() != expected {
					t.Errorf("%s, %d: %d attempts, expected %d", method, status, calls.Load(), expected)
				}
			}
		}
	})
}

func TestIdempotencyKeys(t *testing.T) {
	for _, c := range []struct {
		header   http.Header
		expected int64
	}{
		{http.Header{"Idempotency-Key": {"k"}}, 3},
		{http.Header{"X-Idempotency-Key": {"k"}}, 3},
		{http.Header{"Idempotency-Key": nil}, 3},
		{http.Header{"Idempotency-Key": {" "}}, 1},
	} {
		client, calls := newStubClient(httpretry.Transport{Policy: newPolicy(3)}, newStatusStub(503))
		req := newRequest(t, "POST", stubURL, "abc")
		req.Header = c.header
		assertResponse(t, client, req, 503, "body")
		assertEqual(t, "attempts", calls.Load(), c.expected)
	}
}

func TestRetryAfter(t *testing.T) {
	// A bubble's clock starts at midnight on Saturday, 1 January 2000.
	for _, c := range []struct {
		value, date     string
		limit, expected time.Duration // expected is -1 for no retry
	}{
		{value: "7", expected: 7 * time.Second},
		{value: " 1.5 ", expected: 1500 * time.Millisecond},
		{value: "120", expected: 2 * time.Minute},
		{value: "Sat, 01 Jan 2000 00:01:00 GMT", expected: time.Minute},
		{value: "Saturday, 01-Jan-00 00:01:00 GMT", expected: time.Minute},
		{value: "Sat Jan  1 00:01:00 2000", expected: time.Minute},
		{value: "Sat, 01 Jan 2000 00:01:00 UTC", expected: time.Minute},
		{value: "Sat, 01 Jan 2000 05:01:00 GMT", date: "Sat, 01 Jan 2000 05:00:00 GMT", expected: time.Minute},
		{value: "Fri, 31 Dec 1999 00:00:00 GMT"},
		{value: "0"}, {value: "-5"}, {value: "soon"}, {value: "1.2.3"}, {value: "NaN"},
		{value: "121", expected: -1},
		{value: strings.Repeat("9", 400), expected: -1},
		{value: "Fri, 31 Dec 9999 00:00:00 GMT", expected: -1},
		{value: "3600", limit: time.Hour, expected: time.Hour},
		{value: "2", limit: time.Second, expected: -1},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, calls := newStubClient(httpretry.Transport{Policy: newPolicy(2), MaxRetryAfter: c.limit}, newStatusStub(503, "Retry-After", c.value, "Date", c.date))
			start := time.Now()
			assertResponse(t, client, newRequest(t, "GET", stubURL, ""), 503, "body")
			assertEqual(t, c.value, time.Since(start), max(c.expected, 0))
			assertEqual(t, c.value+" retried", calls.Load() == 2, c.expected >= 0)
		})
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("5", "")
	f.Add("Sat, 01 Jan 2000 05:01:00 GMT", "Sat Jan  1 05:00:00 2000")
	f.Fuzz(func(t *testing.T, value, date string) {
		synctest.Test(t, func(t *testing.T) {
			c, _ := newStubClient(httpretry.Transport{Policy: newPolicy(2)}, newStatusStub(429, "Retry-After", value, "Date", date))
			start := time.Now()
			assertResponse(t, c, newRequest(t, "GET", stubURL, ""), 429, "body")
			assertEqual(t, "within the limit", time.Since(start) <= 2*time.Minute, true)
		})
	})
}

func TestRetryAfterPastADeadline(t *testing.T) {
	for _, total := range []time.Duration{0, 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
			defer cancel()
			c, calls := newStubClient(httpretry.Transport{Policy: bide.Policy{TotalTimeout: total}}, newStatusStub(429, "Retry-After", "10"))
			start := time.Now()
			assertResponse(t, c, newRequest(t, "GET", stubURL, "").WithContext(ctx), 429, "body")
			assertEqual(t, "waited", time.Since(start), 0)
			assertEqual(t, "attempts", calls.Load(), 1)
		})
	}
}

func TestCancellationIsAnError(t *testing.T) {
	for _, inPause := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			resp := newResponse(503, "Retry-After", "10")
			c, _ := newStubClient(httpretry.Transport{}, func(int, *http.Request) (*http.Response, error) {
				if time.AfterFunc(time.Second, cancel); !inPause {
					cancel()
				}
				return resp, nil
			})
			err := requireError(t, c, newRequest(t, "GET", stubURL, "").WithContext(ctx))
			status, ok := errors.AsType[*httpretry.StatusError](err)
			assertEqual(t, "has the status and the reason", ok && status.Code == 503 && errors.Is(err, context.Canceled), true)
			assertEqual(t, "closes", getCloseCount(resp), 1)
		})
	}
}

func TestTimeouts(t *testing.T) {
	for name, c := range map[string]struct {
		method   string
		base     stub
		expected int64
	}{
		"GET":  {"GET", waitForCancellation, 3},
		"POST": {"POST", waitForCancellation, 1},
		"POST, still dialling": {"POST", func(n int, req *http.Request) (*http.Response, error) {
			httptrace.ContextClientTrace(req.Context()).GetConn("localhost:80")
			return waitForCancellation(n, req)
		}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPolicy(3)
				p.Timeout = time.Second
				client, calls := newStubClient(httpretry.Transport{Policy: p}, c.base)
				err := requireError(t, client, newRequest(t, c.method, stubURL, "abc"))
				assertEqual(t, "attempts", calls.Load(), c.expected)
				assertEqual(t, "is a timeout", errors.Is(err, bide.ErrTimeout) && os.IsTimeout(err), true)
			})
		})
	}
}

// The loop itself fails an attempt that answers too late, or that it abandons.
func TestLateResponses(t *testing.T) {
	for _, abandon := range []bool{false, true} {
		for _, c := range []struct {
			method   string
			status   int
			expected int
		}{{"POST", 200, 1}, {"POST", 503, 1}, {"GET", 200, 3}, {"GET", 503, 3}} {
			synctest.Test(t, func(t *testing.T) {
				p := newPolicy(3)
				p.Timeout, p.Abandon = time.Second, abandon
				late := make(chan *http.Response, 10)
				client, _ := newStubClient(httpretry.Transport{Policy: p}, func(int, *http.Request) (*http.Response, error) {
					time.Sleep(time.Minute)
					resp := newResponse(c.status)
					late <- resp
					return resp, nil
				})
				assertEqual(t, "is a timeout", os.IsTimeout(requireError(t, client, newRequest(t, c.method, stubURL, "abc"))), true)
				time.Sleep(time.Hour)
				assertEqual(t, c.method+" attempts", len(late), c.expected)
				for range len(late) {
					assertEqual(t, "closes", getCloseCount(<-late), 1)
				}
			})
		}
	}
}

func TestPostBehindAnotherBase(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: errors.New("refused")}
	for _, c := range []struct {
		err      error
		expected int64
	}{
		{refused, 3},
		{io.EOF, 1},
		{bide.Permanent(&url.Error{Err: refused}), 1},
		{&bide.Error{Attempts: 2, Last: refused, Reason: backoff.ErrMaxAttempts}, 1},
		{&bide.Error{Attempts: 2, Last: &httpretry.StatusError{Code: 503}, Reason: bide.ErrTotalTimeout}, 1},
	} {
		client, calls := newStubClient(httpretry.Transport{Policy: newPolicy(3)}, func(int, *http.Request) (*http.Response, error) { return nil, c.err })
		_ = requireError(t, client, newRequest(t, "POST", stubURL, "abc"))
		assertEqual(t, c.err.Error(), calls.Load(), c.expected)
	}
}

func TestBodyThatCannotBeReplayed(t *testing.T) {
	for _, base := range []stub{newStatusStub(429), func(int, *http.Request) (*http.Response, error) { return nil, io.EOF }} {
		c, calls := newStubClient(httpretry.Transport{Policy: newPolicy(3), ShouldRetry: func(httpretry.Attempt) bool { return true }}, base)
		req := newRequest(t, "PUT", stubURL, "abc")
		req.GetBody = nil
		if resp, err := c.Do(req); err == nil {
			body, _ := io.ReadAll(resp.Body)
			assertEqual(t, "body", string(body), "body")
		}
		assertEqual(t, "attempts", calls.Load(), 1)
	}
}

func TestGetBodyFails(t *testing.T) {
	c, calls := newStubClient(httpretry.Transport{Policy: newPolicy(3)}, newStatusStub(503))
	req := newRequest(t, "PUT", stubURL, "abc")
	req.GetBody = func() (io.ReadCloser, error) { return nil, os.ErrNotExist }
	assertEqual(t, "matches", errors.Is(requireError(t, c, req), os.ErrNotExist), true)
	assertEqual(t, "attempts", calls.Load(), 1)
}

func TestBodyIsClosedWithoutAnAttempt(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for expected, c := range map[string]struct {
		ctx context.Context
		tr  httpretry.Transport
	}{
		"context canceled":            {cancelled, httpretry.Transport{}},
		"max-attempts":                {t.Context(), httpretry.Transport{Policy: newPolicy(0)}},
		"bad Policy.Timeout":          {t.Context(), httpretry.Transport{Policy: bide.Policy{Timeout: -1}}},
		"bad Transport.MaxRetryAfter": {t.Context(), httpretry.Transport{MaxRetryAfter: -1}},
	} {
		client, calls := newStubClient(c.tr, newStatusStub(200))
		req, body := newRequest(t, "PUT", stubURL, "abc").WithContext(c.ctx), new(countingBody)
		req.Body = body
		assertEqual(t, expected, strings.Contains(requireError(t, client, req).Error(), expected), true)
		assertEqual(t, "attempts", calls.Load(), 0)
		assertEqual(t, "closes", body.closeCount.Load(), 1)
	}
}

func TestShouldRetry(t *testing.T) {
	var defaultResults []bool
	tr := httpretry.Transport{Policy: newPolicy(9), ShouldRetry: func(a httpretry.Attempt) bool {
		defaultResults = append(defaultResults, a.Retryable)
		if a.Err != nil {
			return true
		}
		defer a.Response.Body.Close()
		_, _ = io.CopyN(io.Discard, a.Response.Body, 2)
		return a.Response.StatusCode == http.StatusForbidden
	}}
	c, _ := newStubClient(tr, func(n int, _ *http.Request) (*http.Response, error) {
		if n == 1 {
			return nil, io.EOF
		}
		return newResponse(map[int]int{2: 403, 3: 429}[n]), nil
	})
	assertResponse(t, c, newRequest(t, "POST", stubURL, "abc"), 429, "body")
	assertEqual(t, "default results", slices.Equal(defaultResults, []bool{false, false, true}), true)
}

func TestPolicyRetryIf(t *testing.T) {
	p := newPolicy(9)
	p.RetryIf = func(err error) bool { return err.(*httpretry.StatusError).Code != 500 } //nolint:errorlint // it comes bare
	c, calls := newStubClient(httpretry.Transport{Policy: p}, func(n int, _ *http.Request) (*http.Response, error) {
		return newResponse(map[int]int{1: 503, 2: 500}[n]), nil
	})
	assertResponse(t, c, newRequest(t, "GET", stubURL, ""), 500, "body")
	assertEqual(t, "attempts", calls.Load(), 2)
}

func TestBudget(t *testing.T) {
	p := newPolicy(3)
	p.Budget = new(bide.Budget)
	countRequests := func(method string, status, requests int) int64 {
		c, calls := newStubClient(httpretry.Transport{Policy: p}, newStatusStub(status))
		for range requests {
			assertResponse(t, c, newRequest(t, method, stubURL, "abc"), status, "body")
		}
		return calls.Load()
	}
	assertEqual(t, "attempts in an outage", countRequests("GET", 503, 100), 103)
	countRequests("POST", 503, 1000)
	assertEqual(t, "attempts after failed POSTs", countRequests("GET", 503, 1), 1)
	for _, status := range []int{404, 501, 507} {
		before := p.Budget.GetTokens()
		countRequests("GET", status, 100)
		assertEqual(t, "tokens after a permanent status", p.Budget.GetTokens(), before)
	}
	countRequests("GET", 200, 100)
	assertEqual(t, "attempts after recovery", countRequests("GET", 503, 1), 3)
}

func TestContextEndsWithTheBody(t *testing.T) {
	for name, finish := range map[string]func(io.ReadCloser){
		"closed": func(b io.ReadCloser) { b.Close() },
		"read":   func(b io.ReadCloser) { _, _ = io.ReadAll(b) },
	} {
		for _, status := range []int{200, 503} {
			synctest.Test(t, func(t *testing.T) {
				var ctx context.Context
				c, _ := newStubClient(httpretry.Transport{Policy: bide.Policy{TotalTimeout: time.Second}}, func(_ int, req *http.Request) (*http.Response, error) {
					resp := newResponse(status)
					ctx, resp.Request = req.Context(), req
					return resp, nil
				})
				req := newRequest(t, "GET", stubURL, "")
				resp, _ := c.Do(req)
				time.Sleep(time.Hour)
				assertEqual(t, "before the body is "+name, ctx.Err(), nil)
				finish(resp.Body)
				assertEqual(t, "after the body is "+name, ctx.Err(), context.Canceled)
				assertEqual(t, "the response's request", resp.Request.URL, req.URL)
				assertEqual(t, "the error of its context", resp.Request.Context().Err(), nil)
			})
		}
	}
}

// Whatever happens, each body is closed once, the request is left as it was,
// and a POST that may have been applied is the last.
func TestContract(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		script := rapid.SliceOfN(rapid.SampledFrom([]int{0, 200, 404, 429, 503}), 5, 5).Draw(rt, "statuses")
		durations := rapid.SliceOfN(rapid.IntRange(0, 3), 5, 5).Draw(rt, "seconds")
		method := rapid.SampledFrom([]string{"PUT", "POST"}).Draw(rt, "method")
		p := newPolicy(5)
		p.Timeout = time.Duration(rapid.IntRange(0, 2).Draw(rt, "timeout")) * time.Second
		p.TotalTimeout = time.Duration(rapid.IntRange(0, 6).Draw(rt, "total")) * time.Second
		p.Abandon = rapid.Bool().Draw(rt, "abandon")
		rapid.SyncTest(rt, func(rt *rapid.T) {
			bodies := make(chan *countingBody, 20)
			newBody := func() (io.ReadCloser, error) {
				b := &countingBody{Reader: strings.NewReader("abc")}
				bodies <- b
				return b, nil
			}
			c, calls := newStubClient(httpretry.Transport{Policy: p}, func(n int, req *http.Request) (*http.Response, error) {
				if body, _ := io.ReadAll(req.Body); string(body) != "abc" {
					rt.Errorf("attempt %d sent %q", n, body)
				}
				if time.Sleep(time.Duration(durations[n-1]) * time.Second); script[n-1] == 0 {
					return nil, io.EOF
				}
				resp := newResponse(script[n-1])
				resp.Body, _ = newBody()
				return resp, nil
			})
			req := newRequest(t, method, stubURL, "abc")
			first, _ := newBody()
			req.Body, req.GetBody = first, newBody
			if resp, err := c.Do(req); err == nil {
				if body, _ := io.ReadAll(resp.Body); string(body) != "abc" {
					rt.Errorf("received %q", body)
				}
				resp.Body.Close()
			}
			time.Sleep(time.Hour)
			for range len(bodies) {
				if n := (<-bodies).closeCount.Load(); n != 1 {
					rt.Errorf("a body was closed %d times", n)
				}
			}
			if req.Body != first || len(req.Header) > 0 {
				rt.Errorf("the request was changed")
			}
			if method == "POST" && slices.ContainsFunc(script[:calls.Load()-1], func(s int) bool { return s != 429 }) {
				rt.Errorf("a POST was sent %d times", calls.Load())
			}
		})
	})
}

func TestPanicInShouldRetryClosesTheResponse(t *testing.T) {
	resp := newResponse(200)
	client, _ := newStubClient(httpretry.Transport{ShouldRetry: func(httpretry.Attempt) bool { panic("in the hook") }},
		func(int, *http.Request) (*http.Response, error) { return resp, nil })
	defer func() {
		assertEqual(t, "panic", recover(), "in the hook")
		assertEqual(t, "closes", getCloseCount(resp), 1)
	}()
	_ = requireError(t, client, newRequest(t, "GET", stubURL, ""))
}
