package httpretry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/bide/bide"
)

// A Transport is an [http.RoundTripper] that retries requests and resumes
// downloads. The zero Transport makes five attempts through
// [http.DefaultTransport]. It is safe for concurrent use, as long as its fields
// are not modified.
type Transport struct {
	// Base makes each attempt, with that attempt's context. Nil stands for
	// [http.DefaultTransport].
	Base http.RoundTripper

	// Policy says how to retry. Its Timeout and TotalTimeout run until the
	// response's headers arrive, so they never interrupt a download. Its
	// IdleTimeout also bounds each Read of the body. Its hooks see a failed
	// response as a [*StatusError].
	Policy bide.Policy

	// ShouldRetry, if set, decides which attempts may be retried, whatever
	// their method. It is called for successes too, but not for a protocol
	// upgrade or a request whose body cannot be replayed.
	ShouldRetry func(Attempt) bool

	// MaxRetryAfter is the longest pause that a response may request; see
	// [ParseRetryAfter]. A response that requests more is returned at once.
	// Zero stands for two minutes.
	MaxRetryAfter time.Duration
}

// An Attempt is the input of [Transport.ShouldRetry].
type Attempt struct {
	Request *http.Request

	// Response is nil if Err is not. Its body may be read, within the attempt's
	// timeout. What is read is buffered in memory, and replayed to the caller.
	Response *http.Response
	Err      error

	// Retryable is the result of the default rules.
	Retryable bool
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	c := newCall(t, req)
	defer c.upload.releaseSource()
	if t.MaxRetryAfter < 0 {
		err := fmt.Errorf("bad Transport.MaxRetryAfter: %v is negative", t.MaxRetryAfter)
		t.Policy.ReportOutcome(req.Context(), bide.Outcome{Err: err})
		return nil, err
	}
	last, release, err := bide.Hold(req.Context(), c.getPolicy(), c.runAttempt, attemptOptions...)
	if last != nil {
		last.releaseAttempt = release
	}
	if err == nil {
		return last.deliverResponse(), nil
	}
	if loopErr, ok := errors.AsType[*bide.Error](err); ok && last.canReturnResponse() {
		return attachStatusError(last.deliverResponse(), req, last.statusErr, loopErr), nil
	}
	last.discardResponse()
	release()
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return nil, notTLS // http.Client makes it ErrSchemeMismatch, but does not unwrap
	}
	return nil, err
}

// CloseIdleConnections passes [http.Client.CloseIdleConnections] on to Base.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.Base}).CloseIdleConnections()
}

func (t *Transport) getBase() http.RoundTripper {
	if t.Base == nil {
		return http.DefaultTransport
	}
	return t.Base
}
