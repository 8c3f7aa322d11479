package otelbide_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/httpretry"
	"github.com/bide/bide/otelbide"
)

var everySecond = backoff.Constant(time.Second)

func TestDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, retryCount, doneCount := newCollector(), 0, 0
		p := c.instrumentPolicy(t, bide.Policy{
			Backoff: backoff.Linear(time.Second), Timeout: 10 * time.Second,
			OnRetry: func(context.Context, bide.Retry) { retryCount++ },
			OnDone:  func(context.Context, bide.Outcome) { doneCount++ },
		})
		events := recordEvents(t.Context(), func(ctx context.Context) {
			err := bide.Do(ctx, p, func(ctx context.Context) error {
				switch bide.GetAttemptNumber(ctx) {
				case 1:
					return fmt.Errorf("query: %w", errSecret)
				case 2:
					<-ctx.Done()
					return errSecret
				case 3:
					return bide.ErrNotReady
				}
				return nil
			})
			if err != nil || retryCount != 3 || doneCount != 1 {
				t.Errorf("error %v, %d calls of OnRetry and %d of OnDone; expected nil, 3 and 1", err, retryCount, doneCount)
			}
		})
		c.checkSeries(t, "", seriesMap{
			"bide.attempts": 4, "bide.calls": 1,
			"bide.call.duration:count": 1, "bide.call.duration:sum": 16,
			"bide.pause.duration:count": 3, "bide.pause.duration:sum": 6,
			"bide.retries{error.type=*errors.errorString}": 1, "bide.retries{error.type=timeout}": 1, "bide.retries{error.type=not_ready}": 1,
		})
		expected := []string{
			"bide.retry{bide.attempt.number=1,bide.operation.name=test,bide.pause.duration=1,error.type=*errors.errorString}",
			"bide.retry{bide.attempt.number=2,bide.operation.name=test,bide.pause.duration=2,error.type=timeout}",
			"bide.retry{bide.attempt.number=3,bide.operation.name=test,bide.pause.duration=3,error.type=not_ready}",
		}
		if !slices.Equal(events, expected) {
			t.Errorf("events are\n%v\nexpected\n%v", events, expected)
		}
	})
}

func TestOutcomeReasons(t *testing.T) {
	emptyBudget, _ := bide.NewBudget(1, 0.1)
	closedChannel := make(chan struct{})
	close(closedChannel)
	for expected, p := range map[string]bide.Policy{
		"permanent":          {RetryIf: func(error) bool { return false }},
		"budget":             {Budget: emptyBudget},
		"total_timeout":      {TotalTimeout: time.Second},
		"max_retry_duration": {MaxRetryDuration: time.Second},
		"retries_stopped":    {StopRetries: closedChannel},
		"max_attempts":       {},
		"max_retries":        {Backoff: everySecond.MaxRetries(1)},
		"max_elapsed":        {Backoff: everySecond.MaxElapsed(time.Second)},
		"no_more_pauses":     {Backoff: backoff.Custom(time.Second)},
		"deadline_exceeded":  {Backoff: backoff.Constant(2 * time.Hour)},
		"canceled":           {BeforeAttempt: returnError(context.Canceled)},
		"_OTHER":             {BeforeAttempt: returnError(errSecret)},
	} {
		t.Run(expected, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				// The reason of an inner loop must not hide that of the instrumented one.
				c, innerErr := newCollector(), &bide.Error{Attempts: 1, Reason: bide.ErrPermanent, Last: errSecret}
				if bide.Do(ctx, c.instrumentPolicy(t, p), returnError(innerErr)) == nil {
					t.Error("Do succeeded")
				}
				c.checkSeries(t, "bide.calls", seriesMap{"bide.calls{error.type=" + expected + "}": 1})
				c.checkSeries(t, "bide.call.duration:count", seriesMap{"bide.call.duration:count{error.type=" + expected + "}": 1})
			})
		})
	}
}

func TestMarksDoNotHideErrorType(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCollector()
		err := fmt.Errorf("upload: %w", bide.MarkThrottled(bide.RetryAfter(&http.MaxBytesError{Limit: 1}, time.Second)))
		if bide.Do(t.Context(), c.instrumentPolicy(t, bide.Policy{}), returnError(err)) == nil {
			t.Error("Do succeeded")
		}
		c.checkSeries(t, "bide.retries", seriesMap{"bide.retries{error.type=*http.MaxBytesError}": 4})
	})
}

func TestHTTPTransport(t *testing.T) {
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requestCount.Add(1) <= 2 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	c := newCollector()
	client := &http.Client{Transport: &httpretry.Transport{Base: server.Client().Transport, Policy: c.instrumentPolicy(t, bide.Policy{Backoff: backoff.Immediate()})}}
	events := recordEvents(t.Context(), func(ctx context.Context) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/users/7?token=hunter2", nil)
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
	})
	c.checkSeries(t, "bide.attempts", seriesMap{"bide.attempts": 3})
	c.checkSeries(t, "bide.calls", seriesMap{"bide.calls": 1})
	c.checkSeries(t, "bide.retries", seriesMap{"bide.retries{error.type=*httpretry.StatusError}": 2})
	if text := fmt.Sprint(events, c.collectSeries()); len(events) != 2 || strings.Contains(text, "users") || strings.Contains(text, "127.0.0.1") {
		t.Errorf("expected 2 events and no URL: %s", text)
	}
}

func TestBudgetGauge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCollector()
		p := c.instrumentPolicy(t, bide.Policy{Backoff: backoff.Immediate().MaxAttempts(3), Budget: new(bide.Budget)})
		c.checkSeries(t, "", seriesMap{"bide.budget.tokens": 10})
		if bide.Do(t.Context(), p, returnError(errSecret)) == nil {
			t.Error("Do succeeded")
		}
		c.checkSeries(t, "bide.budget", seriesMap{"bide.budget.tokens": 7})
		runtime.KeepAlive(p)
	})
}

func TestThrottleGauges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCollector()
		p := c.instrumentPolicy(t, bide.Policy{Backoff: everySecond.MaxAttempts(1), Throttle: new(bide.Throttle)})
		c.checkSeries(t, "", seriesMap{"bide.throttle.queue.length": 0})

		if bide.Do(t.Context(), p, returnError(bide.MarkThrottled(bide.RetryAfter(errSecret, time.Minute)))) == nil {
			t.Error("Do succeeded")
		}
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				if err := bide.Do(t.Context(), p, returnError(nil)); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		if rate := p.Throttle.GetRate(); math.IsInf(rate, 1) {
			t.Error("the Throttle is not pacing")
		} else {
			c.checkSeries(t, "bide.throttle", seriesMap{"bide.throttle.queue.length": 3, "bide.throttle.rate": rate})
		}
		callers.Wait()
	})
}

func TestGaugesEndWithTheirPolicy(t *testing.T) {
	c := newCollector()
	p := c.instrumentPolicy(t, bide.Policy{Budget: new(bide.Budget)})
	runtime.GC()
	c.checkSeries(t, "", seriesMap{"bide.budget.tokens": 10})
	runtime.KeepAlive(p)
	for deadline := time.Now().Add(time.Minute); len(c.collectSeries()) > 0 && time.Now().Before(deadline); {
		runtime.GC()
	}
	c.checkSeries(t, "", seriesMap{})
}

func TestEmptyOperation(t *testing.T) {
	p, err := otelbide.InstrumentPolicy(bide.Policy{Timeout: time.Second}, " ")
	if err == nil || !strings.Contains(err.Error(), "operation") || p.Timeout != time.Second {
		t.Errorf("returned Timeout %v and error %v, expected the Policy unchanged and an error", p.Timeout, err)
	}
}
