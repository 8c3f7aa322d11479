// Package policy_test runs each field of bide.Policy through each entry point.
package policy_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

func TestMain(m *testing.M) {
	if address := os.Getenv(programAddressVariable); address != "" {
		if actAsProgram(address) != nil {
			os.Exit(1)
		}
		return
	}
	// A default: the cases wait far more than they compute.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// A fieldCase is a call that ends as expected only if the field is honoured.
type fieldCase struct {
	policy       bide.Policy
	attempt      func(ctx context.Context, number int) error // nil fails at once
	attemptCount int                                         // zero is not checked
	expectedErr  error
	verify       func() error
}

func limitAttempts(count int) backoff.Schedule {
	return backoff.Constant(time.Millisecond).MaxAttempts(count)
}

func hangUntilCancelled(ctx context.Context, _ int) error {
	<-ctx.Done()
	return ctx.Err()
}

// The pause of slowSchedule outlasts every case, and keeps Hedge to one attempt at a time.
var slowSchedule = backoff.Constant(time.Hour).MaxAttempts(2)

var errHook = errors.New("hook failed")

func expectCount(name string, counter *atomic.Int32, expected int32) func() error {
	return func() error {
		if got := counter.Load(); got != expected {
			return fmt.Errorf("%s was called %d times, expected %d", name, got, expected)
		}
		return nil
	}
}

var fieldCases = map[string]func(*testing.T) fieldCase{
	"Backoff": func(*testing.T) fieldCase {
		return fieldCase{policy: bide.Policy{Backoff: limitAttempts(7)}, attemptCount: 7, expectedErr: backoff.ErrMaxAttempts}
	},
	"Timeout": func(*testing.T) fieldCase {
		p := bide.Policy{Backoff: limitAttempts(1), Timeout: 100 * time.Millisecond}
		return fieldCase{policy: p, attempt: hangUntilCancelled, expectedErr: bide.ErrTimeout}
	},
	"IdleTimeout": func(*testing.T) fieldCase {
		p := bide.Policy{Backoff: limitAttempts(1), IdleTimeout: 100 * time.Millisecond}
		return fieldCase{policy: p, attempt: hangUntilCancelled, expectedErr: bide.ErrIdleTimeout}
	},
	"TotalTimeout": func(*testing.T) fieldCase {
		p := bide.Policy{Backoff: slowSchedule, TotalTimeout: 100 * time.Millisecond}
		return fieldCase{policy: p, attempt: hangUntilCancelled, expectedErr: bide.ErrTotalTimeout}
	},
	"MaxRetryDuration": func(*testing.T) fieldCase {
		return fieldCase{policy: bide.Policy{Backoff: slowSchedule, MaxRetryDuration: time.Minute}, attemptCount: 1, expectedErr: bide.ErrMaxRetryDuration}
	},
	"LastChance": func(*testing.T) fieldCase {
		p := bide.Policy{Backoff: slowSchedule, TotalTimeout: time.Minute, LastChance: 56 * time.Second}
		return fieldCase{policy: p, attemptCount: 2, expectedErr: backoff.ErrMaxAttempts}
	},
	"ResetAfter": func(*testing.T) fieldCase {
		return fieldCase{policy: bide.Policy{Backoff: limitAttempts(2), ResetAfter: time.Millisecond}, attempt: func(_ context.Context, number int) error {
			if time.Sleep(20 * time.Millisecond); number < 5 {
				return transientError{}
			}
			return nil
		}}
	},
	"StopRetries": func(*testing.T) fieldCase {
		stop := make(chan struct{})
		return fieldCase{policy: bide.Policy{Backoff: slowSchedule, StopRetries: stop}, attemptCount: 1, expectedErr: bide.ErrRetriesStopped,
			attempt: func(context.Context, int) error {
				time.AfterFunc(100*time.Millisecond, func() { close(stop) })
				return transientError{}
			}}
	},
	"RetryIf": func(*testing.T) fieldCase {
		p := bide.Policy{Backoff: slowSchedule, RetryIf: func(error) bool { return false }}
		return fieldCase{policy: p, attemptCount: 1, expectedErr: bide.ErrPermanent}
	},
	"BeforeAttempt": func(*testing.T) fieldCase {
		return fieldCase{attemptCount: 2, expectedErr: errHook, policy: bide.Policy{Backoff: limitAttempts(5), BeforeAttempt: func(ctx context.Context) error {
			return []error{nil, nil, errHook}[bide.GetAttemptNumber(ctx)-1]
		}}}
	},
	"OnRetry": func(*testing.T) fieldCase {
		var callCount atomic.Int32
		p := bide.Policy{Backoff: limitAttempts(3), OnRetry: func(context.Context, bide.Retry) { callCount.Add(1) }}
		return fieldCase{policy: p, expectedErr: backoff.ErrMaxAttempts, verify: expectCount("OnRetry", &callCount, 2)}
	},
	"OnDone": func(t *testing.T) fieldCase {
		var callCount atomic.Int32
		p := bide.Policy{Backoff: limitAttempts(3), OnDone: func(_ context.Context, o bide.Outcome) {
			if callCount.Add(1); o.Attempts != 3 || !errors.Is(o.Err, backoff.ErrMaxAttempts) {
				t.Errorf("OnDone got %+v", o)
			}
		}}
		return fieldCase{policy: p, expectedErr: backoff.ErrMaxAttempts, verify: expectCount("OnDone", &callCount, 1)}
	},
	"Budget": func(t *testing.T) fieldCase {
		budget, err := bide.NewBudget(2, 0.1)
		requireNoError(t, err)
		return fieldCase{policy: bide.Policy{Backoff: slowSchedule, Budget: budget}, attemptCount: 1, expectedErr: bide.ErrBudget}
	},
	"Throttle": func(t *testing.T) fieldCase {
		// Another caller's rejection holds this call's first attempt.
		const holdDuration = 2 * time.Second
		p, start := bide.Policy{Backoff: limitAttempts(1), Throttle: new(bide.Throttle)}, time.Now()
		_ = bide.Do(t.Context(), p, func(context.Context) error { return bide.RetryAfter(bide.MarkThrottled(errHook), holdDuration) })
		return fieldCase{policy: p, attemptCount: 1, attempt: func(context.Context, int) error {
			if elapsed := time.Since(start); elapsed < holdDuration {
				t.Errorf("the attempt started after %v", elapsed)
			}
			return nil
		}}
	},
	"Timing": func(t *testing.T) fieldCase {
		const pause = 2 * time.Second
		var firstEnd atomic.Pointer[time.Time]
		p := bide.Policy{Backoff: backoff.Constant(pause).MaxAttempts(2), Timing: bide.Absolute}
		return fieldCase{policy: p, attemptCount: 2, attempt: func(_ context.Context, number int) error {
			if number == 1 {
				time.Sleep(pause)
				firstEnd.Store(new(time.Now()))
				return transientError{}
			}
			if end := firstEnd.Load(); end != nil && time.Since(*end) >= pause {
				t.Errorf("the retry started %v after the attempt's end", time.Since(*end))
			}
			return nil
		}}
	},
	"Abandon": func(t *testing.T) fieldCase {
		p := bide.Policy{Backoff: limitAttempts(1), Timeout: 100 * time.Millisecond, Abandon: true}
		return fieldCase{policy: p, expectedErr: bide.ErrTimeout, attempt: func(_ context.Context, number int) error {
			ctx, cancel := context.WithTimeout(t.Context(), 2*testTimeout)
			defer cancel()
			return hangUntilCancelled(ctx, number)
		}}
	},
}

const testTimeout = time.Minute

func TestEveryFieldThroughEveryEntryPoint(t *testing.T) {
	for field := range reflect.TypeFor[bide.Policy]().Fields() {
		newCase, ok := fieldCases[field.Name]
		if !ok {
			t.Fatalf("Policy.%s has no case", field.Name)
		}
		for _, entry := range entryPoints {
			t.Run(field.Name+"/"+entry.name, func(t *testing.T) {
				t.Parallel()
				if slices.Contains(entry.refusedFields, field.Name) {
					expectRefusal(t, entry, field.Name, newCase(t).policy)
				} else {
					expectHonoured(t, entry, newCase(t))
				}
			})
		}
	}
}

func expectRefusal(t *testing.T, entry entryPoint, field string, example bide.Policy) {
	var p bide.Policy
	reflect.ValueOf(&p).Elem().FieldByName(field).Set(reflect.ValueOf(example).FieldByName(field))
	err := entry.run(t, t.Context(), p, func(context.Context) error {
		t.Error("an attempt was made")
		return nil
	})
	if !strings.Contains(fmt.Sprint(err), "Policy."+field) {
		t.Errorf("got %v, expected an error that names Policy.%s", err, field)
	}
}

func expectHonoured(t *testing.T, entry entryPoint, c fieldCase) {
	// Not a deadline, which would take part in the Policy's decisions.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	defer time.AfterFunc(testTimeout, cancel).Stop()
	var attemptCount atomic.Int32
	err := entry.run(t, ctx, c.policy, func(ctx context.Context) error {
		if number := int(attemptCount.Add(1)); c.attempt != nil {
			return c.attempt(ctx, number)
		}
		return transientError{}
	})
	// durable stores errors as text.
	isStoredErr := entry.name == "durable" && c.expectedErr != nil && strings.Contains(fmt.Sprint(err), c.expectedErr.Error())
	if ctx.Err() != nil || !errors.Is(err, c.expectedErr) && !isStoredErr {
		t.Errorf("got %v, expected %v", err, c.expectedErr)
	}
	if got := int(attemptCount.Load()); c.attemptCount > 0 && got != c.attemptCount {
		t.Errorf("%d attempts, expected %d", got, c.attemptCount)
	}
	if c.verify != nil {
		requireNoError(t, c.verify())
	}
}
