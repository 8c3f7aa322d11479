package policy_test

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	_ "modernc.org/sqlite"

	"github.com/bide/bide"
	"github.com/bide/bide/durable"
	"github.com/bide/bide/grpcretry"
	"github.com/bide/bide/httpretry"
	"github.com/bide/bide/probe"
	"github.com/bide/bide/proc"
	"github.com/bide/bide/sqlretry"
	"github.com/bide/bide/statem"
)

// An attemptFunc is the body of an attempt, whatever the entry point.
type attemptFunc = func(context.Context) error

// An entryPoint runs an attemptFunc under a Policy, and returns the call's error.
type entryPoint struct {
	name          string
	run           func(*testing.T, context.Context, bide.Policy, attemptFunc) error
	refusedFields []string
}

var entryPoints = []entryPoint{
	{"Do", func(_ *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
		return bide.Do(ctx, p, fn)
	}, nil},
	{"Get", func(_ *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
		_, err := bide.Get(ctx, p, addValue(fn))
		return err
	}, nil},
	{"Hold", runHeld(bide.Hold[int]), nil},
	{"Hedge", runHeld(bide.Hedge[int]), nil},
	{"Go", func(t *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
		_, err := bide.Go(ctx, p, addValue(fn)).Wait(t.Context())
		return err
	}, nil},
	{"PollUntil", func(_ *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
		_, err := bide.PollUntil(ctx, p, func(ctx context.Context) (int, bool, error) { return 0, true, fn(ctx) })
		return err
	}, nil},
	{"probe", func(_ *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
		return probe.Wait(ctx, p, fn)
	}, nil},
	{"httpretry", runRequest, nil},
	{"proc", runProgram, []string{"Abandon"}},
	{"sqlretry", runTransaction, []string{"Abandon"}},
	{"grpcretry", runRPC, []string{"Abandon"}},
	{"statem", runSupervisedMachine, []string{"Timeout", "IdleTimeout", "TotalTimeout", "LastChance", "Throttle", "Abandon"}},
	{"durable", runJob, []string{"Budget", "StopRetries"}},
}

// A transientError is retryable by the rules of every entry point.
type transientError struct{}

func (transientError) Error() string    { return "transient failure" }
func (transientError) Unwrap() error    { return io.ErrUnexpectedEOF }
func (transientError) SQLState() string { return "40001" }
func (transientError) GRPCStatus() *status.Status {
	return status.New(codes.Unavailable, "transient failure")
}

func addValue(fn attemptFunc) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) { return 0, fn(ctx) }
}

type holdFunc = func(context.Context, bide.Policy, func(context.Context) (int, error), ...bide.Option[int]) (int, func(), error)

func runHeld(hold holdFunc) func(*testing.T, context.Context, bide.Policy, attemptFunc) error {
	return func(_ *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
		_, release, err := hold(ctx, p, addValue(fn))
		release()
		return err
	}
}

type attemptTransport attemptFunc

func (fn attemptTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := fn(req.Context()); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

func runRequest(t *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://server.invalid/", nil)
	requireNoError(t, err)
	resp, err := (&httpretry.Transport{Base: attemptTransport(fn), Policy: p}).RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func runRPC(_ *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
	invoke := func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
		return fn(ctx)
	}
	return grpcretry.NewUnaryInterceptor(p)(ctx, "/test.Service/Method", nil, nil, nil, invoke, grpcretry.MarkIdempotent())
}

func runTransaction(t *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
	db, err := sql.Open("sqlite", ":memory:")
	requireNoError(t, err)
	defer db.Close()
	return sqlretry.RunTx(ctx, p, db, nil, func(ctx context.Context, _ *sql.Tx) error { return fn(ctx) })
}

// programAddressVariable makes the test binary act as the program of runProgram.
const programAddressVariable = "BIDE_TEST_PROGRAM_ADDRESS"

// runProgram runs a program that asks this process to run fn, and exits with the result.
func runProgram(t *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer listener.Close()
	wg.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			programCtx, cancel := context.WithCancel(ctx)
			wg.Go(func() {
				defer cancel()
				_, _ = io.Copy(io.Discard, conn) // until the program has exited
			})
			if fn(programCtx) == nil {
				_, _ = conn.Write([]byte{0})
			}
			conn.Close()
		}
	})
	program, err := os.Executable()
	requireNoError(t, err)
	cmd := proc.Command(program)
	cmd.Env = append(os.Environ(), programAddressVariable+"="+listener.Addr().String(), "GORACE=atexit_sleep_ms=0")
	return cmd.Run(ctx, p)
}

func actAsProgram(address string) error {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}

func runSupervisedMachine(_ *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
	spec := statem.Spec[int, int, int]{
		Init:   func(t *statem.Turn[int, int, int]) statem.Next[int] { return t.Stop(fn(t.Context())) },
		Handle: func(t *statem.Turn[int, int, int], _ int) statem.Next[int] { return t.Keep() },
	}
	m, err := spec.StartSupervised(ctx, p, func() (int, int) { return 0, 0 })
	if err != nil {
		return err
	}
	<-m.Done()
	return m.Err()
}

func runJob(t *testing.T, ctx context.Context, p bide.Policy, fn attemptFunc) error {
	store, err := durable.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"))
	requireNoError(t, err)
	defer store.Close()
	store.Logger, store.Grace = slog.New(slog.DiscardHandler), 1
	task, err := durable.Register(store, "task", p, func(ctx context.Context, _ int) error { return fn(ctx) })
	if err != nil {
		return err
	}
	id, err := task.Submit(t.Context(), 0)
	requireNoError(t, err)
	runCtx, stop := context.WithCancel(t.Context())
	runErr := make(chan error)
	go func() { runErr <- store.Run(runCtx) }()
	err = store.Wait(ctx, id)
	stop()
	if runErr := <-runErr; !errors.Is(runErr, context.Canceled) {
		requireNoError(t, runErr)
	}
	return err
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
