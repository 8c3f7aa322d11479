// Package grpcretry retries unary gRPC calls by a [bide.Policy].
//
// A call is retried only if that cannot apply it twice: it is idempotent, it
// was never sent, or the server asked for a retry.
package grpcretry

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/bide/bide"
)

// NewUnaryInterceptor returns a client interceptor that retries by p.
//
// An idempotent call is retried after Unavailable, ResourceExhausted or an
// attempt timeout. Any other call is retried after those only if it was never
// sent. Every call is retried if the server's RetryInfo or
// grpc-retry-pushback-ms asks for that. p.RetryIf can decline further errors,
// but cannot add any.
//
// A call's error has the status of its last attempt, and wraps a [*bide.Error].
//
// If p or an option is invalid, every call fails with the code Internal and is
// not sent. p.Abandon is refused: gRPC returns as soon as its context ends, and
// an abandoned attempt could write to the reply beside its retry.
func NewUnaryInterceptor(p bide.Policy, options ...Option) grpc.UnaryClientInterceptor {
	cfg, err := newConfig(p, options)
	if err != nil {
		return func(context.Context, string, any, any, *grpc.ClientConn, grpc.UnaryInvoker, ...grpc.CallOption) error {
			return &statusError{err, status.New(codes.Internal, err.Error())}
		}
	}
	return cfg.intercept
}

func (cfg *config) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	state := new(callState)
	err := bide.Do(ctx, cfg.policy, func(ctx context.Context) error {
		err := invoke(ctx, method, request, reply, conn, state.prepareAttempt(opts)...)
		if err == nil {
			return nil
		}
		return cfg.markError(ctx, err, state.trailer, !state.wasSent() || cfg.isIdempotent(method, opts))
	})
	if err == nil {
		return nil
	}
	return &statusError{err, getFinalStatus(ctx, err)}
}

// A callState receives what grpc-go reports about a call's latest attempt.
type callState struct {
	peer          peer.Peer
	trailer       metadata.MD
	wasEverSent   bool
	optionStorage [4]grpc.CallOption
}

// wasSent reports whether the latest attempt may have reached a server. grpc-go
// sets the peer if, and only if, it opened a stream.
func (s *callState) wasSent() bool { return s.peer.Addr != nil }

// prepareAttempt resets s, and returns a copy of opts with those that fill it.
func (s *callState) prepareAttempt(opts []grpc.CallOption) []grpc.CallOption {
	*s = callState{wasEverSent: s.wasEverSent || s.wasSent()}
	opts = append(append(s.optionStorage[:0], opts...), grpc.Peer(&s.peer), grpc.Trailer(&s.trailer))
	if s.wasEverSent {
		// A retry policy in the service config has already been applied. Without
		// a replay buffer, grpc-go cannot multiply the remaining attempts.
		opts = append(opts, grpc.MaxRetryRPCBufferSize(0))
	}
	return opts
}

// A statusError gives an error a status. For an error that only wraps a status,
// status.FromError would replace the server's message with the error's text.
type statusError struct {
	error
	status *status.Status
}

func (e *statusError) GRPCStatus() *status.Status { return e.status }
func (e *statusError) Unwrap() error              { return e.error }

// getFinalStatus returns the status of a call whose loop returned err.
func getFinalStatus(ctx context.Context, err error) *status.Status {
	if ctx.Err() != nil {
		return status.New(status.FromContextError(ctx.Err()).Code(), err.Error())
	}
	if loopErr, ok := errors.AsType[*bide.Error](err); ok && loopErr.Last != nil {
		err = loopErr.Last
	}
	if errors.Is(err, bide.ErrIdleTimeout) { // gRPC saw a cancellation
		return status.New(codes.DeadlineExceeded, err.Error())
	}
	return getStatus(err)
}

// getStatus returns the first status in err's tree, unaltered.
func getStatus(err error) *status.Status {
	var carrier interface{ GRPCStatus() *status.Status }
	if errors.As(err, &carrier) && carrier.GRPCStatus() != nil {
		return carrier.GRPCStatus()
	}
	return status.FromContextError(err)
}
