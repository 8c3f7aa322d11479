package recipes_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sony/gobreaker/v2"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/httpretry"
)

var errDown = errors.New("down")

func Example_circuitBreaker() {
	ctx, calls := context.Background(), 0
	policy := bide.Policy{Backoff: backoff.Immediate()}
	fetch := func(context.Context) (string, error) { calls++; return "", errDown }

	breaker := gobreaker.NewCircuitBreaker[string](gobreaker.Settings{Name: "prices"})
	policy.RetryIf = func(err error) bool {
		return !errors.Is(err, gobreaker.ErrOpenState) && !errors.Is(err, gobreaker.ErrTooManyRequests)
	}
	price := func(ctx context.Context) (string, error) {
		return bide.Get(ctx, policy, func(ctx context.Context) (string, error) {
			return breaker.Execute(func() (string, error) { return fetch(ctx) })
		})
	}

	for range 3 {
		_, err := price(ctx)
		fmt.Println(calls, "calls; open:", errors.Is(err, gobreaker.ErrOpenState))
	}
	// Output:
	// 5 calls; open: false
	// 6 calls; open: true
	// 6 calls; open: true
}

func Example_configuration() {
	file := []byte(`
retry:
  backoff: {mode: exponential, first: 200ms, cap: 30s, random: equal, max_attempts: 8}
  timeout: 2s
  total_timeout: 60
`)
	var settings struct{ Retry bide.Config }
	if err := yaml.Unmarshal(file, &settings); err != nil {
		fmt.Println(err) // names the key, and the valid values
		return
	}
	policy, err := settings.Retry.BuildPolicy()

	fmt.Println(policy.LogValue(), err)
	// Output: [backoff=exponential 200ms cap=30s random=equal max-attempts=8 timeout=2s total_timeout=1m] <nil>
}

func Example_flag() {
	var policy bide.Policy
	flags := flag.NewFlagSet("server", flag.ExitOnError)
	flags.TextVar(&policy.Backoff, "backoff", policy.Backoff, "pauses between attempts")

	_ = flags.Parse([]string{"-backoff", "constant 5s max-retries=2"})
	fmt.Println(policy.Attempts(), "attempts")
	// Output: 3 attempts
}

type database struct{ Status string }

func TestWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, start := t.Context(), time.Now()
		describeDatabase := func(context.Context) (database, error) {
			switch elapsed := time.Since(start); {
			case elapsed < 10*time.Second:
				return database{}, errDown
			case elapsed < 7*time.Minute:
				return database{"creating"}, nil
			}
			return database{"available"}, nil
		}

		policy := bide.Policy{Backoff: backoff.Constant(10 * time.Second), Timeout: 30 * time.Second, TotalTimeout: 20 * time.Minute}
		db, err := bide.PollUntil(ctx, policy, func(ctx context.Context) (database, bool, error) {
			db, err := describeDatabase(ctx) // an error is retried
			if db.Status == "failed" {
				return db, false, bide.Permanent(errors.New("creation failed"))
			}
			return db, db.Status == "available", err
		})

		if db.Status != "available" || err != nil || time.Since(start) != 7*time.Minute {
			t.Errorf("got %v, %v after %v", db, err, time.Since(start))
		}
	})
}

func TestConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, start, shutdown := t.Context(), time.Now(), make(chan struct{})
		time.AfterFunc(30*24*time.Hour, func() { close(shutdown) })
		// Each subscription delivers a message a minute for a day, and then goes silent.
		subscriptionCount, handledCount := 0, 0
		subscribe := func(ctx context.Context) (<-chan int, error) {
			subscriptionCount++
			messages := make(chan int)
			go func() {
				for message := range 24 * 60 {
					select {
					case <-time.After(time.Minute):
					case <-ctx.Done():
						return
					}
					select {
					case messages <- message:
					case <-ctx.Done():
						return
					}
				}
			}()
			return messages, nil
		}
		handleMessage := func(int) { handledCount++ }

		policy := bide.Policy{
			Backoff:     backoff.Exponential(time.Second, 2).Cap(time.Minute).Random(backoff.RandomEqual).MaxAttempts(20),
			IdleTimeout: 2 * time.Minute, // a silent connection is replaced
			ResetAfter:  5 * time.Minute, // after a healthy run, the 20 attempts start again
			StopRetries: shutdown,
		}
		err := bide.Do(ctx, policy, func(ctx context.Context) error {
			messages, err := subscribe(ctx)
			for err == nil {
				select {
				case message := <-messages:
					handleMessage(message)
					bide.RecordHeartbeat(ctx)
				case <-shutdown:
					return nil
				case <-ctx.Done():
					err = ctx.Err()
				}
			}
			return err
		})

		if err != nil || subscriptionCount != 30 || handledCount < 29*24*60 || time.Since(start) != 30*24*time.Hour {
			t.Errorf("got %v after %v, %d subscriptions and %d messages", err, time.Since(start), subscriptionCount, handledCount)
		}
	})
}

func TestBulkJob(t *testing.T) {
	limiter := rate.NewLimiter(200, 20)
	var storedCount, rejectedCount atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if limiter.Allow() {
			storedCount.Add(1)
		} else {
			rejectedCount.Add(1)
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer api.Close()
	records := make([]string, 300)

	client := &http.Client{Transport: &httpretry.Transport{
		Policy: bide.Policy{Timeout: 10 * time.Second, Throttle: new(bide.Throttle)},
	}}
	var group errgroup.Group
	group.SetLimit(50)
	for _, record := range records {
		group.Go(func() error {
			resp, err := client.Post(api.URL, "application/json", strings.NewReader(record))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			return httpretry.CheckResponse(resp)
		})
	}
	err := group.Wait()

	if err != nil || int(storedCount.Load()) != len(records) {
		t.Errorf("got %v with %d records stored and %d rejections", err, storedCount.Load(), rejectedCount.Load())
	}
}

func Example_limitForOneError() {
	ctx, policy := context.Background(), bide.Policy{Backoff: backoff.Immediate().MaxAttempts(10)}
	errConflict := errors.New("conflict")
	send := func(context.Context) error { return errConflict }

	conflictCount := 0 // belongs to this call, so the Policy may be shared
	err := bide.Do(ctx, policy, func(ctx context.Context) error {
		err := send(ctx)
		if errors.Is(err, errConflict) {
			if conflictCount++; conflictCount == 3 {
				return bide.Permanent(err)
			}
		}
		return err
	})

	fmt.Println(conflictCount, errors.Is(err, bide.ErrPermanent))
	// Output: 3 true
}

func TestGivesUpWithinTheHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := bide.Policy{Backoff: backoff.Constant(10 * time.Minute), TotalTimeout: time.Hour}
		start := time.Now()
		err := bide.Do(t.Context(), policy, func(context.Context) error { return errDown })
		if took := time.Since(start); took != 50*time.Minute || !errors.Is(err, bide.ErrTotalTimeout) {
			t.Errorf("gave up after %v: %v", took, err)
		}
	})
}
