package bide_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

var (
	errBusy     = errors.New("busy")
	errNotFound = errors.New("not found")
)

// A store is busy for its first calls, and knows one user.
type store struct{ busy int }

func (s *store) User(_ context.Context, id int) (string, error) {
	if s.busy--; s.busy >= 0 {
		return "", errBusy
	}
	if id != 7 {
		return "", errNotFound
	}
	return "gopher", nil
}

func (s *store) Ping(ctx context.Context) error {
	_, err := s.User(ctx, 7)
	return err
}

func Example() {
	ctx, db, id := context.Background(), &store{busy: 2}, 7

	policy := bide.Policy{
		Backoff: backoff.Exponential(100*time.Millisecond, 2).Cap(10 * time.Second).MaxAttempts(5),
		Timeout: 2 * time.Second, // for each attempt
	}
	user, err := bide.Get(ctx, policy, func(ctx context.Context) (string, error) {
		return db.User(ctx, id)
	})

	fmt.Println(user, err)
	// Output: gopher <nil>
}

func ExampleDo() {
	ctx, db := context.Background(), &store{busy: 1}

	err := bide.Do(ctx, bide.Policy{}, db.Ping)

	fmt.Println(err)
	// Output: <nil>
}

func ExamplePermanent() {
	ctx, db, id := context.Background(), &store{}, 8

	_, err := bide.Get(ctx, bide.Policy{}, func(ctx context.Context) (string, error) {
		user, err := db.User(ctx, id)
		if errors.Is(err, errNotFound) {
			return "", bide.Permanent(err)
		}
		return user, err
	})

	fmt.Println(err)
	// Output: gave up after 1 attempt (not retryable): not found
}

func ExampleError() {
	ctx, db := context.Background(), &store{busy: 99}
	policy := bide.Policy{Backoff: backoff.Immediate().MaxAttempts(3)}

	err := bide.Do(ctx, policy, db.Ping)
	fmt.Println(errors.Is(err, errBusy), errors.Is(err, backoff.ErrMaxAttempts))
	if e, ok := errors.AsType[*bide.Error](err); ok {
		fmt.Println(e.Attempts, "attempts;", e.Reason)
	}
	// Output:
	// true true
	// 3 attempts; max-attempts reached
}

func ExampleHold() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a long download") }))
	defer server.Close()
	ctx := context.Background()
	open := func(ctx context.Context) (io.ReadCloser, error) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		resp, err := server.Client().Do(req)
		if err != nil {
			return nil, err
		}
		return resp.Body, nil
	}

	stream, release, err := bide.Hold(ctx, bide.Policy{Timeout: 5 * time.Second}, open,
		bide.Cleanup(func(late io.ReadCloser) { late.Close() }))
	if err != nil {
		return
	}
	defer release()
	defer stream.Close()
	_, err = io.Copy(os.Stdout, stream) // may take longer than the timeout

	fmt.Println(";", err)
	// Output: a long download; <nil>
}

func ExampleWithin() {
	ctx, answered := context.Background(), make(chan struct{})
	defer close(answered)
	legacyDial := func() (net.Conn, error) {
		<-answered
		conn, _ := net.Pipe()
		return conn, nil
	}

	conn, err := bide.Within(ctx, 50*time.Millisecond,
		func(context.Context) (net.Conn, error) { return legacyDial() },
		bide.Cleanup(func(late net.Conn) { late.Close() }))

	fmt.Println(conn, err)
	// Output: <nil> attempt timed out
}

func ExampleGo() {
	ctx, db := context.Background(), &store{busy: 1}
	fetch := func(ctx context.Context) (string, error) { return db.User(ctx, 7) }

	future := bide.Go(ctx, bide.Policy{}, fetch)
	defer future.Cancel()
	// …
	user, err := future.Wait(ctx)

	fmt.Println(user, err)
	// Output: gopher <nil>
}

func ExampleHedge() {
	ctx := context.Background()
	replicas := make(chan time.Duration, 3)
	replicas <- time.Hour
	replicas <- 0
	replicas <- 0
	lookUp := func(ctx context.Context) (string, error) {
		select {
		case <-time.After(<-replicas):
			return "found", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}

	policy := bide.Policy{Backoff: backoff.Constant(20 * time.Millisecond).MaxAttempts(3)}
	answer, release, err := bide.Hedge(ctx, policy, lookUp)
	defer release()

	fmt.Println(answer, err)
	// Output: found <nil>
}

func ExampleBudget() {
	ctx, db := context.Background(), &store{busy: 1000}

	var budget bide.Budget // one for each server
	policy := bide.Policy{Backoff: backoff.Constant(time.Millisecond), Budget: &budget}

	for range 100 {
		_ = bide.Do(ctx, policy, db.Ping)
	}
	fmt.Println("100 failing calls made", 1000-db.busy, "attempts")
	// Output: 100 failing calls made 104 attempts
}

func ExampleLogRetries() {
	ctx, db := context.Background(), &store{busy: 1}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == "elapsed" {
				return slog.Attr{}
			}
			return a
		},
	}))
	policy := bide.Policy{Backoff: backoff.Constant(time.Millisecond)}

	policy.OnRetry = bide.LogRetries(logger.With("call", "ping"))

	_ = bide.Do(ctx, policy, db.Ping)
	// Output: level=WARN msg=retrying call=ping attempt=1 error=busy pause=1ms
}

func ExampleProgress() {
	policy := bide.Policy{Backoff: backoff.Linear(time.Minute).MaxAttempts(3)}

	var progress bide.Progress // store this between attempts
	for {
		retry, err := progress.Next(&policy, bide.Failure{Err: errBusy})
		if err != nil {
			fmt.Println(errors.Is(err, backoff.ErrMaxAttempts))
			break
		}
		fmt.Println("come back in", retry.Pause)
	}
	// Output:
	// come back in 1m0s
	// come back in 2m0s
	// true
}

func ExamplePollUntil() {
	ctx, statuses := context.Background(), []string{"pending", "starting", "running"}
	getStatus := func(ctx context.Context) (string, error) { return statuses[bide.GetAttemptNumber(ctx)-1], nil }

	status, err := bide.PollUntil(ctx, bide.Policy{}, func(ctx context.Context) (string, bool, error) {
		status, err := getStatus(ctx)
		return status, status == "running", err
	})

	fmt.Println(status, err)
	// Output: running <nil>
}

func ExampleConfig() {
	var config bide.Config
	if err := json.Unmarshal([]byte(`{"backoff": "constant 5s max-attempts=3", "timeout": 2.5}`), &config); err != nil {
		fmt.Println(err)
	}
	policy, err := config.BuildPolicy()

	fmt.Println(policy.Attempts(), policy.Timeout, err)
	// Output: 3 2.5s <nil>
}

func ExamplePolicy_AddHooks() {
	ctx, db, policy := context.Background(), &store{busy: 2}, bide.Policy{}

	policy = policy.AddHooks(bide.Hooks{
		OnDone: func(_ context.Context, o bide.Outcome) { fmt.Println(o.Attempts, "attempts, error:", o.Err) },
	})

	_ = bide.Do(ctx, policy, db.Ping)
	// Output: 3 attempts, error: <nil>
}

func ExampleRunAttempt() {
	ctx, db, policy := context.Background(), &store{busy: 2}, bide.Policy{Timeout: time.Second}

	var progress bide.Progress
	start := time.Now()
	for {
		err := bide.RunAttempt(ctx, &policy, progress, time.Since(start), db.Ping)
		if err == nil {
			break
		}
		retry, err := progress.Next(&policy, bide.Failure{Err: err, Elapsed: time.Since(start)})
		if err != nil {
			fmt.Println(err)
			return
		}
		time.Sleep(retry.Pause)
	}

	fmt.Println(progress.Attempts, "failures")
	// Output: 2 failures
}
