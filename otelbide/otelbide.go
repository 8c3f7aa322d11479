// Package otelbide reports the attempts, pauses and outcomes of a
// [bide.Policy] to OpenTelemetry, as metrics and span events.
//
// Attributes have bounded cardinality, and hold no error text.
package otelbide

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/bide/bide"
)

const (
	scopeName = "github.com/bide/bide/otelbide"

	operationKey     = attribute.Key("bide.operation.name")
	attemptNumberKey = attribute.Key("bide.attempt.number")
	pauseDurationKey = attribute.Key("bide.pause.duration")
)

// durationBuckets are OpenTelemetry's boundaries for request durations, in
// seconds, extended because a call with retries can take minutes.
var durationBuckets = metric.WithExplicitBucketBoundaries(
	0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30, 60, 120, 300)

// An Option configures [InstrumentPolicy].
type Option func(*config)

type config struct{ meterProvider metric.MeterProvider }

// WithMeterProvider records to provider. The default, and nil, is the global one.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(cfg *config) {
		if provider != nil {
			cfg.meterProvider = provider
		}
	}
}

// InstrumentPolicy returns p with hooks added that record metrics, and an event
// on the caller's span for each retry. The hooks that p already has still run.
//
// operation becomes the attribute bide.operation.name, so it must be a constant
// such as "billing.charge", not an ID or a URL. Call InstrumentPolicy once for
// each operation, after setting p.Budget and p.Throttle. Their gauges are
// reported until the returned Policy and its copies are garbage collected.
//
// On an error it returns p unchanged.
func InstrumentPolicy(p bide.Policy, operation string, options ...Option) (bide.Policy, error) {
	if strings.TrimSpace(operation) == "" {
		return p, errors.New("otelbide: operation is empty")
	}
	cfg := config{meterProvider: otel.GetMeterProvider()}
	for _, option := range options {
		option(&cfg)
	}
	meter := cfg.meterProvider.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	r, err := newRecorder(meter, operationKey.String(operation))
	if err == nil {
		err = r.registerGauges(meter, p.Budget, p.Throttle)
	}
	if err != nil {
		return p, fmt.Errorf("otelbide: operation %q: %w", operation, err)
	}
	return p.AddHooks(bide.Hooks{OnRetry: r.recordRetry, OnDone: r.recordOutcome}), nil
}

// A recorder holds the instruments of one operation.
type recorder struct {
	operation     attribute.KeyValue
	withOperation metric.MeasurementOption

	attempts, retries, calls    metric.Int64Counter
	callDuration, pauseDuration metric.Float64Histogram
}

func newRecorder(meter metric.Meter, operation attribute.KeyValue) (*recorder, error) {
	r := &recorder{operation: operation, withOperation: metric.WithAttributes(operation)}
	var errs [5]error
	r.attempts, errs[0] = meter.Int64Counter("bide.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Number of attempts made by calls that have ended."))
	r.retries, errs[1] = meter.Int64Counter("bide.retries", metric.WithUnit("{retry}"),
		metric.WithDescription("Number of retries scheduled."))
	r.calls, errs[2] = meter.Int64Counter("bide.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Number of calls that have ended."))
	r.callDuration, errs[3] = meter.Float64Histogram("bide.call.duration", metric.WithUnit("s"), durationBuckets,
		metric.WithDescription("Duration of a call, with all of its attempts and pauses."))
	r.pauseDuration, errs[4] = meter.Float64Histogram("bide.pause.duration", metric.WithUnit("s"), durationBuckets,
		metric.WithDescription("Scheduled duration of the pause before a retry."))
	return r, errors.Join(errs[:]...)
}

func (r *recorder) recordRetry(ctx context.Context, retry bide.Retry) {
	errorType := getAttemptErrorType(retry.Err)
	r.retries.Add(ctx, 1, metric.WithAttributes(r.operation, errorType))
	r.pauseDuration.Record(ctx, retry.Pause.Seconds(), r.withOperation)
	trace.SpanFromContext(ctx).AddEvent("bide.retry", trace.WithAttributes(r.operation, errorType,
		attemptNumberKey.Int(retry.Attempt), pauseDurationKey.Float64(retry.Pause.Seconds())))
}

func (r *recorder) recordOutcome(ctx context.Context, outcome bide.Outcome) {
	if !r.calls.Enabled(ctx) && !r.attempts.Enabled(ctx) && !r.callDuration.Enabled(ctx) {
		return
	}
	withOutcome := r.withOperation
	if outcome.Err != nil {
		withOutcome = metric.WithAttributes(r.operation, getCallErrorType(outcome.Err))
	}
	r.attempts.Add(ctx, int64(outcome.Attempts), r.withOperation)
	r.calls.Add(ctx, 1, withOutcome)
	r.callDuration.Record(ctx, outcome.Elapsed.Seconds(), withOutcome)
}

// registerGauges observes budget and throttle, either of which may be nil, for
// as long as r is reachable.
func (r *recorder) registerGauges(meter metric.Meter, budget *bide.Budget, throttle *bide.Throttle) error {
	if budget == nil && throttle == nil {
		return nil
	}
	tokens, tokensErr := meter.Float64ObservableGauge("bide.budget.tokens", metric.WithUnit("{token}"),
		metric.WithDescription("Tokens in the retry budget."))
	rate, rateErr := meter.Float64ObservableGauge("bide.throttle.rate", metric.WithUnit("{attempt}/s"),
		metric.WithDescription("Rate at which the throttle admits attempts; absent while it is not pacing."))
	queueLength, queueErr := meter.Int64ObservableGauge("bide.throttle.queue.length", metric.WithUnit("{attempt}"),
		metric.WithDescription("Number of attempts waiting in the throttle."))
	if err := errors.Join(tokensErr, rateErr, queueErr); err != nil {
		return err
	}
	withOperation := r.withOperation // the callback must not keep r reachable
	registration, err := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		if budget != nil {
			observer.ObserveFloat64(tokens, budget.GetTokens(), withOperation)
		}
		if throttle != nil {
			observer.ObserveInt64(queueLength, int64(throttle.GetQueueLength()), withOperation)
			if value := throttle.GetRate(); !math.IsInf(value, 1) {
				observer.ObserveFloat64(rate, value, withOperation)
			}
		}
		return nil
	}, tokens, rate, queueLength)
	if err != nil {
		return err
	}
	runtime.AddCleanup(r, func(registration metric.Registration) {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}, registration)
	return nil
}
