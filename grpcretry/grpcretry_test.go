package grpcretry_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/grpcretry"
)

func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestOnlyIdempotentCallsAreRepeated(t *testing.T) {
	for _, test := range []struct {
		name, method, declaredMethod string
		opts                         []grpc.CallOption
		expectedRequests             int
	}{
		{"no declaration", createMethod, "/other.Service/Create", nil, 1},
		{"no descriptor", "/unregistered.Service/Method", "/other.Service/Create", nil, 1},
		{"call option", createMethod, "/other.Service/Create", []grpc.CallOption{grpc.OnFinish(func(error) {}), grpcretry.MarkIdempotent()}, 3},
		{"method option", createMethod, createMethod, nil, 3},
		{"method option without slash", createMethod, " test.Store/Create ", nil, 3},
		{"IDEMPOTENT", putMethod, "/other.Service/Create", nil, 3},
		{"NO_SIDE_EFFECTS", getMethod, "/other.Service/Create", nil, 3},
	} {
		runInBubble(t, test.name, func(t *testing.T) {
			s := newFailingService(errUnavailable)
			conn := s.connectInMemory(t, grpcretry.NewUnaryInterceptor(threeAttempts, grpcretry.WithIdempotentMethods(test.declaredMethod)))
			checkCode(t, invokeMethod(t.Context(), conn, test.method, test.opts...), codes.Unavailable)
			s.checkRequestCount(t, test.expectedRequests)
		})
	}
}

func TestRetryCodes(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		runInBubble(t, code.String(), func(t *testing.T) {
			s := newFailingService(status.Error(code, "failed"))
			conn := s.connectInMemory(t, grpcretry.NewUnaryInterceptor(threeAttempts, grpcretry.WithRetryCodes(codes.Aborted)))
			checkCode(t, invokeMethod(t.Context(), conn, createMethod), code)
			s.checkRequestCount(t, 1)

			s.requestCount.Store(0)
			checkCode(t, invokeMethod(t.Context(), conn, getMethod), code)
			expected := 1
			if code == codes.Unavailable || code == codes.ResourceExhausted || code == codes.Aborted {
				expected = 3
			}
			s.checkRequestCount(t, expected)
		})
	}
}

func TestPushback(t *testing.T) {
	const noRetry = -1
	for _, test := range []struct {
		name, method  string
		trailer       []string
		retryDelay    *durationpb.Duration
		expectedPause time.Duration
	}{
		{"trailer", createMethod, []string{"2500"}, nil, 2500 * time.Millisecond},
		{"trailer below the schedule", createMethod, []string{"0"}, nil, time.Second},
		{"RetryInfo", createMethod, nil, durationpb.New(7 * time.Second), 7 * time.Second},
		{"both", createMethod, []string{"9000"}, durationpb.New(7 * time.Second), 9 * time.Second},
		{"negative trailer", getMethod, []string{"-1"}, durationpb.New(time.Second), noRetry},
		{"malformed trailer", getMethod, []string{"soon"}, nil, noRetry},
		{"repeated trailer", getMethod, []string{"1", "2"}, nil, noRetry},
		{"negative RetryInfo", getMethod, nil, durationpb.New(-time.Second), noRetry},
		{"trailer past the deadline", getMethod, []string{"9223372036854775807"}, nil, noRetry},
		{"RetryInfo past the deadline", getMethod, nil, &durationpb.Duration{Seconds: math.MaxInt64}, noRetry},
	} {
		runInBubble(t, test.name, func(t *testing.T) {
			s := &service{handle: func(ctx context.Context, requestNumber int) error {
				if requestNumber > 1 {
					return nil
				}
				st := status.New(codes.Unavailable, "overloaded")
				if test.retryDelay != nil {
					st, _ = st.WithDetails(&errdetails.RetryInfo{RetryDelay: test.retryDelay})
				}
				if err := grpc.SetTrailer(ctx, metadata.MD{"grpc-retry-pushback-ms": test.trailer}); err != nil {
					return err
				}
				return st.Err()
			}}
			p := threeAttempts
			p.TotalTimeout = time.Hour
			start := time.Now()
			err := invokeMethod(t.Context(), s.connectWithPolicy(t, p), test.method)
			if test.expectedPause == noRetry {
				checkCode(t, err, codes.Unavailable)
				s.checkRequestCount(t, 1)
			} else if elapsed := time.Since(start); err != nil || elapsed != test.expectedPause {
				t.Errorf("returned %v after %v, expected nil after %v", err, elapsed, test.expectedPause)
			}
		})
	}
}

func TestErrorKeepsStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expected, _ := status.New(codes.Unavailable, "shard 7 is moving").WithDetails(&errdetails.ErrorInfo{Reason: "MOVING"})
		err := invokeMethod(t.Context(), newFailingService(expected.Err()).connectWithPolicy(t, threeAttempts), getMethod)
		if actual, ok := status.FromError(err); !ok || !proto.Equal(actual.Proto(), expected.Proto()) {
			t.Errorf("status is %v, expected %v", actual.Proto(), expected.Proto())
		}
		loopErr, ok := errors.AsType[*bide.Error](err)
		if !ok || loopErr.Attempts != 3 || !errors.Is(err, backoff.ErrMaxAttempts) || !errors.Is(err, expected.Err()) {
			t.Errorf("error is %v, expected 3 attempts, ErrMaxAttempts and the server's error", err)
		}
	})
}

func TestEachAttemptSendsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeouts := make(chan time.Duration, 10)
		s := &service{handle: func(ctx context.Context, requestNumber int) error {
			deadline, _ := ctx.Deadline()
			timeouts <- time.Until(deadline)
			return blockUntilDone(ctx, requestNumber)
		}}
		p := threeAttempts
		p.Timeout, p.TotalTimeout = 4*time.Second, 12*time.Second
		err := invokeMethod(t.Context(), s.connectWithPolicy(t, p), getMethod)
		checkCode(t, err, codes.DeadlineExceeded)
		s.checkRequestCount(t, 3)
		actual, expected := []time.Duration{<-timeouts, <-timeouts, <-timeouts}, []time.Duration{4 * time.Second, 4 * time.Second, 2 * time.Second}
		if !slices.Equal(actual, expected) || !errors.Is(err, bide.ErrTotalTimeout) {
			t.Errorf("timeouts are %v and the error is %v, expected %v and ErrTotalTimeout", actual, err, expected)
		}
	})
}

func TestTimeoutRepeatsOnlyIdempotentCalls(t *testing.T) {
	for cause, p := range map[error]bide.Policy{bide.ErrTimeout: {Timeout: time.Second}, bide.ErrIdleTimeout: {IdleTimeout: time.Second}} {
		for method, expectedRequests := range map[string]int{createMethod: 1, getMethod: 5} {
			runInBubble(t, cause.Error()+method, func(t *testing.T) {
				s := &service{handle: blockUntilDone}
				err := invokeMethod(t.Context(), s.connectWithPolicy(t, p), method)
				checkCode(t, err, codes.DeadlineExceeded)
				s.checkRequestCount(t, expectedRequests)
				if !errors.Is(err, cause) {
					t.Errorf("error is %v, expected it to match %v", err, cause)
				}
			})
		}
	}
}

func TestCancellationDuringPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second/2, cancel)
		err := invokeMethod(ctx, newFailingService(errUnavailable).connectWithPolicy(t, threeAttempts), getMethod)
		checkCode(t, err, codes.Canceled)
		if !errors.Is(err, errUnavailable) {
			t.Errorf("error is %v, expected it to match the server's", err)
		}
	})
}

func TestResourceExhaustedEngagesThrottle(t *testing.T) {
	for _, method := range []string{createMethod, getMethod} {
		runInBubble(t, method, func(t *testing.T) {
			p := threeAttempts
			p.Throttle = new(bide.Throttle)
			conn := newFailingService(status.Error(codes.ResourceExhausted, "quota")).connectWithPolicy(t, p)
			checkCode(t, invokeMethod(t.Context(), conn, method), codes.ResourceExhausted)
			if math.IsInf(p.Throttle.GetRate(), 1) {
				t.Error("the Throttle is not pacing")
			}
		})
	}
}

func TestMessageSizeLimitIsPermanent(t *testing.T) {
	for name, opt := range map[string]grpc.CallOption{"send": grpc.MaxCallSendMsgSize(1), "receive": grpc.MaxCallRecvMsgSize(1)} {
		runInBubble(t, name, func(t *testing.T) {
			p := bide.Policy{Throttle: new(bide.Throttle)}
			err := invokeMethod(t.Context(), newFailingService(nil).connectWithPolicy(t, p), getMethod, opt)
			checkCode(t, err, codes.ResourceExhausted)
			if !errors.Is(err, bide.ErrPermanent) || !math.IsInf(p.Throttle.GetRate(), 1) {
				t.Errorf("error is %v and the rate is %v, expected ErrPermanent and no pacing", err, p.Throttle.GetRate())
			}
		})
	}
}

func TestServiceConfigRetriesDoNotMultiply(t *testing.T) {
	serviceConfig := grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 4,
		"initialBackoff": "0.1s", "maxBackoff": "1s", "backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`)
	for _, test := range []struct {
		name, method     string
		options          []grpc.DialOption
		expectedRequests int
	}{
		{"idempotent", getMethod, []grpc.DialOption{serviceConfig}, 4 + 2},
		{"not idempotent", createMethod, []grpc.DialOption{serviceConfig}, 4},
		{"WithDisableRetry", getMethod, []grpc.DialOption{serviceConfig, grpc.WithDisableRetry()}, 3},
	} {
		runInBubble(t, test.name, func(t *testing.T) {
			s := newFailingService(errUnavailable)
			err := invokeMethod(t.Context(), s.connectInMemory(t, grpcretry.NewUnaryInterceptor(threeAttempts), test.options...), test.method)
			s.checkRequestCount(t, test.expectedRequests)
			if message := status.Convert(err).Message(); message != "overloaded" {
				t.Errorf("message is %q, expected the server's", message)
			}
		})
	}
}

func TestCallerOptionsStillApply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{handle: func(ctx context.Context, requestNumber int) error {
			if requestNumber == 1 {
				return errUnavailable
			}
			return grpc.SetTrailer(ctx, metadata.MD{"tenant": metadata.ValueFromIncomingContext(ctx, "tenant")})
		}}
		var trailer metadata.MD
		var server peer.Peer
		opts := append(make([]grpc.CallOption, 0, 8), grpc.Trailer(&trailer), grpc.Peer(&server), grpcretry.MarkIdempotent())
		err := invokeMethod(metadata.AppendToOutgoingContext(t.Context(), "tenant", "a"), s.connectWithPolicy(t, threeAttempts), createMethod, opts...)
		if err != nil || !slices.Equal(trailer["tenant"], []string{"a"}) || server.Addr == nil {
			t.Errorf("error %v, trailer %v, peer %v: expected nil, the tenant and an address", err, trailer, server.Addr)
		}
		if spare := opts[:4][3]; spare != nil {
			t.Errorf("the interceptor wrote %T to the caller's slice", spare)
		}
	})
}

func TestPolicyFieldsAreHonoured(t *testing.T) {
	errDenied := status.Error(codes.PermissionDenied, "denied")
	closedChannel := make(chan struct{})
	close(closedChannel)
	emptyBudget, _ := bide.NewBudget(1, 0.1)
	everySecond := backoff.Constant(time.Second)
	for _, test := range []struct {
		field            string
		policy           bide.Policy
		expectedReason   error
		expectedCode     codes.Code
		expectedRequests int
	}{
		{"RetryIf", bide.Policy{RetryIf: func(err error) bool { return status.Code(err) != codes.Unavailable }}, bide.ErrPermanent, codes.Unavailable, 1},
		{"Budget", bide.Policy{Budget: emptyBudget}, bide.ErrBudget, codes.Unavailable, 1},
		{"StopRetries", bide.Policy{StopRetries: closedChannel}, bide.ErrRetriesStopped, codes.Unavailable, 1},
		{"MaxRetryDuration", bide.Policy{Backoff: everySecond, MaxRetryDuration: 6500 * time.Millisecond}, bide.ErrMaxRetryDuration, codes.Unavailable, 7},
		{"LastChance", bide.Policy{Backoff: everySecond, TotalTimeout: 1500 * time.Millisecond, LastChance: time.Millisecond}, bide.ErrTotalTimeout, codes.Unavailable, 3},
		{"BeforeAttempt", bide.Policy{BeforeAttempt: func(context.Context) error { return errDenied }}, errDenied, codes.PermissionDenied, 0},
	} {
		runInBubble(t, test.field, func(t *testing.T) {
			var outcomes []bide.Outcome
			test.policy.OnDone = func(_ context.Context, o bide.Outcome) { outcomes = append(outcomes, o) }
			s := newFailingService(errUnavailable)
			err := invokeMethod(t.Context(), s.connectWithPolicy(t, test.policy), getMethod)
			checkCode(t, err, test.expectedCode)
			s.checkRequestCount(t, test.expectedRequests)
			if !errors.Is(err, test.expectedReason) || len(outcomes) != 1 || outcomes[0].Attempts != test.expectedRequests {
				t.Errorf("error %v and outcomes %v, expected %v and one outcome", err, outcomes, test.expectedReason)
			}
		})
	}
}

func TestInvalidConfigurationSendsNothing(t *testing.T) {
	for name, interceptor := range map[string]grpc.UnaryClientInterceptor{
		"Policy.Abandon":   grpcretry.NewUnaryInterceptor(bide.Policy{Abandon: true}),
		"Policy.Timeout":   grpcretry.NewUnaryInterceptor(bide.Policy{Timeout: -1}),
		`"test.Store.Get"`: grpcretry.NewUnaryInterceptor(bide.Policy{}, grpcretry.WithIdempotentMethods("test.Store.Get")),
		`"/test.Store/*"`:  grpcretry.NewUnaryInterceptor(bide.Policy{}, grpcretry.WithIdempotentMethods("/test.Store/*")),
	} {
		runInBubble(t, name, func(t *testing.T) {
			s := newFailingService(nil)
			err := invokeMethod(t.Context(), s.connectInMemory(t, interceptor), getMethod)
			checkCode(t, err, codes.Internal)
			s.checkRequestCount(t, 0)
			if !strings.Contains(status.Convert(err).Message(), name) {
				t.Errorf("error is %v, expected it to name %s", err, name)
			}
		})
	}
}
