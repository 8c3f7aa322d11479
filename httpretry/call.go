package httpretry

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/bide/bide"
)

// A call is the state that the attempts of one request share. Under
// Policy.Abandon they may overlap, and outlive RoundTrip.
type call struct {
	*Transport
	req    *http.Request
	upload *upload // nil if req has no body

	// unresolvedCount counts the attempts that the server may still be processing.
	unresolvedCount atomic.Int32

	// staleBefore is set once a pooled connection has failed. Connections that
	// have been idle since before then are likely to be dead too.
	staleBefore atomic.Pointer[time.Time]
}

var attemptOptions = []bide.Option[*exchange]{
	bide.KeepLast[*exchange](), bide.SelfClosing[*exchange](), bide.Cleanup((*exchange).discardResponse),
}

func newCall(t *Transport, req *http.Request) *call {
	return &call{Transport: t, req: req, upload: newUpload(req)}
}

func (c *call) getPolicy() bide.Policy {
	p := c.Policy
	p.RetryIf = c.shouldRetryError
	return p
}

// runAttempt sends the request once. The exchange is nil if no response came.
func (c *call) runAttempt(ctx context.Context) (*exchange, error) {
	return c.sendRequest(ctx, c.req)
}

// sendRequest sends req, which is c.req or a request for the rest of its
// response, and classifies the response. Errors are left to shouldRetryError.
func (c *call) sendRequest(ctx context.Context, req *http.Request) (*exchange, error) {
	if err := validateURL(req.URL); err != nil {
		return nil, bide.Permanent(err)
	}
	followsUnresolved := c.unresolvedCount.Add(1) > 1
	x, err := startExchange(ctx, c, req)
	if hasErrorType[unsentError](err) || err == nil && x.resp.StatusCode == http.StatusTooManyRequests {
		c.unresolvedCount.Add(-1)
	}
	if err != nil {
		return nil, err
	}
	isRetryable := isRetryableStatus(req, x.resp.StatusCode) ||
		x.resp.StatusCode == http.StatusConflict && sendsIdempotencyKey(req) && (followsUnresolved || x.tracker.wasResent())
	if !c.upload.isReplayable() {
		isRetryable = false
	} else if c.ShouldRetry != nil && x.resp.StatusCode != http.StatusSwitchingProtocols {
		isRetryable = c.callShouldRetry(x, Attempt{Request: req, Response: x.resp, Retryable: isRetryable})
	}
	if x.resp.StatusCode < http.StatusBadRequest && !isRetryable {
		return x, nil
	}
	x.statusErr = newStatusError(req, x.resp, isRetryable, c.MaxRetryAfter)
	return x, x.statusErr
}

// callShouldRetry lets the hook read and close the response's body, and undoes both.
func (c *call) callShouldRetry(x *exchange, attempt Attempt) bool {
	rewindBody, hasReturned := recordBody(x.ctx, x.resp), false
	defer func() {
		if rewindBody(); !hasReturned { // a panic
			x.discardResponse()
		}
	}()
	isRetryable := c.ShouldRetry(attempt)
	hasReturned = true
	return isRetryable
}

// shouldRetryError is the loop's RetryIf. Errors cannot be classified in
// sendRequest, because the loop makes timeouts of its own: for an attempt that
// it abandoned, and for a success that came too late. A POST must be sent again
// after neither.
func (c *call) shouldRetryError(err error) bool {
	if !c.upload.isReplayable() {
		return false
	}
	// The last error of a Base that retries too says nothing of its earlier attempts.
	isFromInnerLoop := hasErrorType[*bide.Error](err)
	isRetryable := !isFromInnerLoop && hasErrorType[*StatusError](err) // sendRequest did not mark it permanent
	if !isRetryable {
		isRetryable = isTransientError(err) && (isIdempotent(c.req) || !isFromInnerLoop && hasErrorType[unsentError](err))
		if c.ShouldRetry != nil {
			isRetryable = c.ShouldRetry(Attempt{Request: c.req, Err: err, Retryable: isRetryable})
		}
	}
	return isRetryable && (c.Policy.RetryIf == nil || c.Policy.RetryIf(err))
}
