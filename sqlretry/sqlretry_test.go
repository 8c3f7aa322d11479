package sqlretry_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/sqlretry"
)

type txFunc = func(context.Context, *sql.Tx) error

func returnError(err error) txFunc { return func(context.Context, *sql.Tx) error { return err } }

func blockUntilDone(ctx context.Context, _ *sql.Tx) error {
	<-ctx.Done()
	return errors.New("interrupted") // as SQLite reports it
}

func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// checkLoopError checks the number of attempts of err, and that it matches expected.
func checkLoopError(t *testing.T, err, expected error, expectedAttempts int) {
	t.Helper()
	if loopErr, ok := errors.AsType[*bide.Error](err); !ok || !errors.Is(err, expected) || loopErr.Attempts != expectedAttempts {
		t.Errorf("error is %v, expected %v after %d attempts", err, expected, expectedAttempts)
	}
}

func TestPolicyFieldsAreHonoured(t *testing.T) {
	everySecond, conflict := backoff.Constant(time.Second), returnError(errSerialization)
	emptyBudget, _ := bide.NewBudget(1, 0.1)
	closedChannel := make(chan struct{})
	close(closedChannel)
	for _, test := range []struct {
		field            string
		policy           bide.Policy
		fn               txFunc
		expected         error
		expectedAttempts int
	}{
		{"none", bide.Policy{}, conflict, backoff.ErrMaxAttempts, 50},
		{"Backoff", bide.Policy{Backoff: everySecond}, conflict, backoff.ErrMaxAttempts, 5},
		{"Timeout", bide.Policy{Backoff: everySecond, Timeout: time.Second}, blockUntilDone, bide.ErrTimeout, 5},
		{"IdleTimeout", bide.Policy{Backoff: everySecond, IdleTimeout: time.Second}, blockUntilDone, bide.ErrIdleTimeout, 5},
		{"TotalTimeout", bide.Policy{TotalTimeout: time.Second}, blockUntilDone, bide.ErrTotalTimeout, 1},
		{"LastChance", bide.Policy{Backoff: everySecond, TotalTimeout: 1500 * time.Millisecond, LastChance: time.Millisecond}, conflict, bide.ErrTotalTimeout, 3},
		{"MaxRetryDuration", bide.Policy{Backoff: everySecond, MaxRetryDuration: 6500 * time.Millisecond}, conflict, bide.ErrMaxRetryDuration, 7},
		{"StopRetries", bide.Policy{StopRetries: closedChannel}, conflict, bide.ErrRetriesStopped, 1},
		{"RetryIf", bide.Policy{RetryIf: func(error) bool { return false }}, conflict, bide.ErrPermanent, 1},
		{"Budget", bide.Policy{Budget: emptyBudget}, conflict, bide.ErrBudget, 1},
		{"BeforeAttempt", bide.Policy{BeforeAttempt: func(context.Context) error { return io.EOF }}, conflict, io.EOF, 0},
	} {
		runInBubble(t, test.field, func(t *testing.T) {
			checkLoopError(t, sqlretry.RunTx(t.Context(), test.policy, new(stubDriver).open(t), nil, test.fn), test.expected, test.expectedAttempts)
		})
	}
}

func TestDefaultPausesKeepCallersLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var actual []time.Duration
		p := bide.Policy{Backoff: backoff.Schedule{}.MaxAttempts(60).Seed(1), OnRetry: func(_ context.Context, retry bide.Retry) { actual = append(actual, retry.Pause) }}
		checkLoopError(t, sqlretry.RunTx(t.Context(), p, new(stubDriver).open(t), nil, returnError(errSerialization)), backoff.ErrMaxAttempts, 60)
		documented, err := backoff.Parse("exponential 10ms cap=1s random=always max-attempts=60 seed=1")
		if expected := slices.Collect(documented.Pauses()); err != nil || !slices.Equal(actual, expected) {
			t.Errorf("pauses are %v, expected %v (error %v)", actual, expected, err)
		}
	})
}

func TestTimeLimitLiftsDefaultAttemptLimit(t *testing.T) {
	for reason, p := range map[error]bide.Policy{bide.ErrTotalTimeout: {TotalTimeout: time.Minute}, bide.ErrMaxRetryDuration: {MaxRetryDuration: time.Minute}} {
		runInBubble(t, reason.Error(), func(t *testing.T) {
			if err := sqlretry.RunTx(t.Context(), p, new(stubDriver).open(t), nil, returnError(errSerialization)); !errors.Is(err, reason) {
				t.Errorf("error is %v, expected %v", err, reason)
			}
		})
	}
}

func TestInvalidArgumentsRunNothing(t *testing.T) {
	db := new(stubDriver).open(t)
	fn := func(context.Context, *sql.Tx) error { t.Error("fn was called"); return nil }
	for name, err := range map[string]error{
		"Policy.Abandon": sqlretry.RunTx(t.Context(), bide.Policy{Abandon: true}, db, nil, fn),
		"Policy.Timeout": sqlretry.RunTx(t.Context(), bide.Policy{Timeout: -1}, db, nil, fn),
		"db is nil":      sqlretry.RunTx(t.Context(), bide.Policy{}, nil, nil, fn),
		"fn is nil":      sqlretry.RunTx(t.Context(), bide.Policy{}, db, nil, nil),
	} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("error is %v, expected it to contain %q", err, name)
		}
	}
}

func TestFunctionErrors(t *testing.T) {
	for _, test := range []struct {
		name             string
		err              error
		expectedAttempts int
	}{
		{"wrapped conflict", fmt.Errorf("debit: %w", errSerialization), 50},
		{"ErrNotReady", fmt.Errorf("%w: %w", bide.ErrNotReady, stateError("23505")), 50},
		{"permanent conflict", bide.Permanent(errSerialization), 1},
		{"inner unknown commit", errors.Join(errSerialization, sqlretry.ErrCommitUnknown), 1},
	} {
		runInBubble(t, test.name, func(t *testing.T) {
			checkLoopError(t, sqlretry.RunTx(t.Context(), bide.Policy{}, new(stubDriver).open(t), nil, returnError(test.err)), test.err, test.expectedAttempts)
		})
	}
}

func TestCommitErrors(t *testing.T) {
	for _, test := range []struct {
		err              error
		expectedUnknown  bool
		expectedAttempts int
	}{
		{errSerialization, false, 50},
		{stateError("23505"), false, 1},
		{stateError("P0001"), false, 1},
		{stateError("40003"), true, 1},
		{stateError("08007"), true, 1},
		{stateError("57P01"), true, 1},
		{stateError("57014"), true, 1},
		{stateError("58030"), true, 1},
		{stateError(""), true, 1},
		{driver.ErrBadConn, true, 1},
		{errors.New("an unrecognised driver's error"), true, 1},
	} {
		runInBubble(t, test.err.Error(), func(t *testing.T) {
			db := (&stubDriver{commit: func() error { return test.err }}).open(t)
			err := sqlretry.RunTx(t.Context(), bide.Policy{}, db, nil, returnError(nil))
			checkLoopError(t, err, test.err, test.expectedAttempts)
			if actual := errors.Is(err, sqlretry.ErrCommitUnknown); actual != test.expectedUnknown {
				t.Errorf("matching ErrCommitUnknown is %v, expected %v: %v", actual, test.expectedUnknown, err)
			}
		})
	}
}

func TestTimeoutDuringCommit(t *testing.T) {
	for cause, p := range map[error]bide.Policy{
		bide.ErrTimeout: {Timeout: time.Second}, bide.ErrTotalTimeout: {TotalTimeout: time.Second}, bide.ErrIdleTimeout: {IdleTimeout: time.Second},
	} {
		runInBubble(t, cause.Error(), func(t *testing.T) {
			db := (&stubDriver{commit: func() error { <-t.Context().Done(); return nil }}).open(t)
			start := time.Now()
			err := sqlretry.RunTx(t.Context(), p, db, nil, returnError(nil))
			checkLoopError(t, err, sqlretry.ErrCommitUnknown, 1)
			if elapsed := time.Since(start); elapsed != time.Second || !errors.Is(err, cause) {
				t.Errorf("returned %v after %v, expected %v after 1s", err, elapsed, cause)
			}
		})
	}
}

func TestTimeoutDuringRollback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := (&stubDriver{rollback: func() error { <-t.Context().Done(); return nil }}).open(t)
		expected := errors.New("insufficient funds")
		checkLoopError(t, sqlretry.RunTx(t.Context(), bide.Policy{Timeout: time.Second}, db, nil, returnError(expected)), expected, 1)
	})
}

func TestRefusedConnectionsAreRetriedSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused, start := &net.OpError{Op: "dial", Err: errors.New("connection refused")}, time.Now()
		checkLoopError(t, sqlretry.RunTx(t.Context(), bide.Policy{}, (&stubDriver{connectErr: refused}).open(t), nil, returnError(nil)), refused, 50)
		if elapsed, expected := time.Since(start), 49*500*time.Millisecond; elapsed < expected {
			t.Errorf("gave up after %v, expected at least %v", elapsed, expected)
		}
	})
}

func TestIsRetryable(t *testing.T) {
	for expected, errs := range map[bool][]error{
		true: {errSerialization, stateError("40P01"), stateError("57P03"), stateError("53300"), &net.OpError{Op: "dial", Err: io.EOF},
			fmt.Errorf("debit: %w", errors.Join(errors.New("other"), errSerialization))},
		false: {nil, stateError("40003"), stateError("23505"), stateError("55P03"), stateError("57P01"), stateError("08006"), stateError("4"),
			io.EOF, driver.ErrBadConn, context.DeadlineExceeded, &net.OpError{Op: "read", Err: io.EOF},
			errors.New("order 40001: deadlock"), errors.Join(sqlretry.ErrCommitUnknown, errSerialization)},
	} {
		for _, err := range errs {
			if actual := sqlretry.IsRetryable(err); actual != expected {
				t.Errorf("IsRetryable(%v) is %v, expected %v", err, actual, expected)
			}
		}
	}
}
