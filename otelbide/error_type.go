package otelbide

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// reasonNames is searched in order, because ErrTotalTimeout also matches
// context.DeadlineExceeded.
var reasonNames = []struct {
	reason error
	name   string
}{
	{bide.ErrPermanent, "permanent"},
	{bide.ErrBudget, "budget"},
	{bide.ErrTotalTimeout, "total_timeout"},
	{bide.ErrMaxRetryDuration, "max_retry_duration"},
	{bide.ErrRetriesStopped, "retries_stopped"},
	{backoff.ErrMaxAttempts, "max_attempts"},
	{backoff.ErrMaxRetries, "max_retries"},
	{backoff.ErrMaxElapsed, "max_elapsed"},
	{backoff.ErrNoMorePauses, "no_more_pauses"},
	{context.DeadlineExceeded, "deadline_exceeded"},
	{context.Canceled, "canceled"},
}

// getCallErrorType returns the error.type of a call that gave up: its reason.
func getCallErrorType(err error) attribute.KeyValue {
	if loopErr, ok := errors.AsType[*bide.Error](err); ok {
		err = loopErr.Reason // the last error may hold an inner loop's reason
	}
	for _, entry := range reasonNames {
		if errors.Is(err, entry.reason) {
			return semconv.ErrorTypeKey.String(entry.name)
		}
	}
	return semconv.ErrorTypeOther
}

// getAttemptErrorType returns the error.type of a failed attempt.
func getAttemptErrorType(err error) attribute.KeyValue {
	switch {
	case errors.Is(err, bide.ErrNotReady):
		return semconv.ErrorTypeKey.String("not_ready")
	case errors.Is(err, context.DeadlineExceeded):
		return semconv.ErrorTypeKey.String("timeout")
	}
	for reflect.TypeOf(err) == markType || reflect.TypeOf(err) == wrapperType {
		err = errors.Unwrap(err)
	}
	return semconv.ErrorType(err)
}

// The types of the wrappers that say nothing about the kind of an error.
var (
	markType    = reflect.TypeOf(bide.Permanent(context.Canceled))
	wrapperType = reflect.TypeOf(fmt.Errorf("%w", context.Canceled))
)
