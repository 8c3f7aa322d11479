// Package adapters measures sqlretry under contention, and the overhead of
// grpcretry and otelbide.
package adapters

import (
	"context"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/retry"
	"google.golang.org/grpc"

	"github.com/bide/bide"
	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/grpcretry"
	"github.com/bide/bide/otelbide"
)

const (
	middlewareName = "go-grpc-middleware"
	bareName       = "bare"
)

// Run measures the group.
func Run(t *measure.Table) {
	measureContention(t)
	t.Case("Unary gRPC call that succeeds: time added", measureInterceptors(0), measure.Better(2, middlewareName))
	t.Case("The same with an attempt timeout", measureInterceptors(time.Minute), measure.Report(middlewareName))
	t.Case("Instrumented `Do`, with no SDK installed", measureInstrumentation(), measure.Within(2, bareName))
}

// measureInterceptors times each interceptor around an invoker that returns at
// once, because a real call's variance exceeds the difference between them.
func measureInterceptors(timeout time.Duration) []measure.Result {
	invoker := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil }
	opts := []grpc.CallOption{grpc.StaticMethod()} // as generated clients pass
	newLoop := func(name string, interceptor grpc.UnaryClientInterceptor) measure.Loop {
		return measure.Loop{Name: name, Run: func(n int) {
			for range n {
				measure.Check(interceptor(context.Background(), "/bench.Store/Get", nil, nil, nil, invoker, opts...))
			}
		}}
	}
	return measure.Time(
		newLoop(measure.Bide, grpcretry.NewUnaryInterceptor(bide.Policy{Timeout: timeout})),
		newLoop(middlewareName, retry.UnaryClientInterceptor(retry.WithMax(5), retry.WithPerRetryTimeout(timeout))))
}

func measureInstrumentation() []measure.Result {
	newLoop := func(name string, p bide.Policy) measure.Loop {
		return measure.Loop{Name: name, Run: func(n int) {
			for range n {
				measure.Check(bide.Do(context.Background(), p, func(context.Context) error { return nil }))
			}
		}}
	}
	return measure.Time(
		newLoop(measure.Bide, measure.Must(otelbide.InstrumentPolicy(bide.Policy{}, "bench"))),
		newLoop(bareName, bide.Policy{}))
}
