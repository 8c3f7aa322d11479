package grpcretry_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/grpcretry"
	"github.com/bide/bide/internal/testserver"
)

var restartPolicy = bide.Policy{Backoff: backoff.Constant(5 * time.Millisecond), TotalTimeout: time.Minute}

func listenTCP(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func TestUnsentCallIsRetriedUntilServerStarts(t *testing.T) {
	address, err := testserver.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	s, p := newFailingService(nil), restartPolicy
	p.OnRetry = func(_ context.Context, retry bide.Retry) {
		if retry.Attempt == 3 {
			s.startServer(t, listenTCP(t, address))
		}
	}
	checkCode(t, invokeMethod(t.Context(), newClient(t, address, grpcretry.NewUnaryInterceptor(p)), createMethod), codes.OK)
	s.checkRequestCount(t, 1)
}

func TestServerStopsDuringCall(t *testing.T) {
	for _, test := range []struct {
		method           string
		expectedCode     codes.Code
		expectedRequests int
	}{{createMethod, codes.Unavailable, 1}, {putMethod, codes.OK, 2}} {
		t.Run(test.method, func(t *testing.T) {
			received, stopped := make(chan struct{}), make(chan struct{})
			s := &service{handle: func(_ context.Context, requestNumber int) error {
				if requestNumber == 1 {
					close(received)
					<-stopped
				}
				return nil
			}}
			listener := listenTCP(t, "127.0.0.1:0")
			address, server := listener.Addr().String(), s.startServer(t, listener)
			conn, result := newClient(t, address, grpcretry.NewUnaryInterceptor(restartPolicy)), make(chan error)
			go func() { result <- invokeMethod(t.Context(), conn, test.method) }()

			<-received
			server.Stop()
			close(stopped)
			s.startServer(t, listenTCP(t, address))
			checkCode(t, <-result, test.expectedCode)
			s.checkRequestCount(t, test.expectedRequests)
		})
	}
}

func TestGracefulRestartsUnderLoad(t *testing.T) {
	s := newFailingService(nil)
	listener := listenTCP(t, "127.0.0.1:0")
	address, server := listener.Addr().String(), s.startServer(t, listener)
	conn := newClient(t, address, grpcretry.NewUnaryInterceptor(restartPolicy))

	var successCount, failureCount atomic.Int64
	var finished atomic.Bool
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for !finished.Load() {
				switch err := invokeMethod(t.Context(), conn, createMethod); {
				case err == nil:
					successCount.Add(1)
				case errors.Is(err, bide.ErrPermanent): // sent, with no proof that it was not applied
					failureCount.Add(1)
				default:
					t.Error(err)
				}
			}
		})
	}
	for range 5 {
		for target := successCount.Load() + 50; successCount.Load() < target && !t.Failed(); {
			time.Sleep(time.Millisecond)
		}
		server.GracefulStop()
		server = s.startServer(t, listenTCP(t, address))
	}
	finished.Store(true)
	callers.Wait()
	if applied := s.requestCount.Load(); applied < successCount.Load() || applied > successCount.Load()+failureCount.Load() {
		t.Errorf("%d calls were applied, expected from %d successes to %d more", applied, successCount.Load(), failureCount.Load())
	}
	t.Logf("%d successes, %d failures", successCount.Load(), failureCount.Load())
}
