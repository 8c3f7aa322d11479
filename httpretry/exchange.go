package httpretry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/internal/redact"
)

// Draining a discarded response saves a connection, within these limits.
const (
	maxDrainBytes = 256 << 10
	drainTimeout  = 100 * time.Millisecond
)

// An exchange is one attempt's request and response. It lasts until the
// response's body has been read or closed.
type exchange struct {
	call    *call
	ctx     context.Context
	cancel  context.CancelCauseFunc
	tracker sendTracker

	mustNotResend bool // the request has a replayable body, and is not idempotent

	resp           *http.Response
	body           io.ReadCloser // resp.Body before deliverResponse wrapped it
	statusErr      *StatusError  // nil for a success
	releaseAttempt func()        // from bide.Hold; nil while the loop owns the exchange
}

// startExchange passes a copy of req to Base, and waits for the response's headers.
func startExchange(ctx context.Context, c *call, req *http.Request) (*exchange, error) {
	x := &exchange{call: c}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	defer func() {
		if x.resp == nil { // also after a panic
			x.releaseResources()
		}
	}()
	outgoing := req.WithContext(x.tracker.startTracking(x))
	if err := x.attachBody(outgoing); err != nil {
		return nil, bide.Permanent(err)
	}
	resp, err := c.getBase().RoundTrip(outgoing)
	if x.mustNotResend && !x.tracker.cannotRewind && x.tracker.hasUsedHTTP2() {
		c.recordGetBodyUse(false)
	}
	if err != nil {
		isUnanswered := hasTimedOut(ctx, err)
		err = x.tracker.classifyError(redact.SanitizeRequestError(err, req.URL))
		x.checkConnection(isUnanswered)
		return nil, err
	}
	if resp == nil {
		return nil, bide.Permanent(fmt.Errorf("%T returned neither a response nor an error", c.getBase()))
	}
	x.tracker.recordResponse()
	if resp.StatusCode >= http.StatusMultipleChoices { // net/http ends the upload
		x.checkConnection(false)
	}
	if resp.Request == outgoing {
		resp.Request = c.req
	}
	x.resp = resp
	return x, nil
}

// attachBody gives outgoing the body for this attempt.
func (x *exchange) attachBody(outgoing *http.Request) (err error) {
	c := x.call
	if c.upload == nil {
		return nil
	}
	if outgoing.Body, err = c.upload.openBody(); err != nil {
		return err
	}
	x.mustNotResend = c.upload.isReplayable() && !isIdempotent(outgoing)
	hidesGetBody := x.mustNotResend && c.shouldHideGetBody(outgoing)
	// Only where needed: a wrapper makes HTTP/1.1 send the headers in a packet of their own.
	if hidesGetBody || x.mustNotResend && isHTTPS(outgoing) || c.Policy.IdleTimeout > 0 || c.staleBefore.Load() != nil {
		x.tracker.body = x.trackBody(outgoing.Body)
		outgoing.Body = x.tracker.body
	}
	if outgoing.GetBody = nil; c.upload.isReplayable() && !hidesGetBody {
		outgoing.GetBody = x.getBody
	}
	x.tracker.cannotRewind = outgoing.GetBody == nil
	return nil
}

func (x *exchange) trackBody(body io.ReadCloser) *trackedBody {
	return &trackedBody{ReadCloser: body, ctx: x.ctx, contentLength: x.call.upload.contentLength}
}

// hasTimedOut reports whether any timeout ended a request: the Policy's, the
// caller's, http.Client's or Base's.
func hasTimedOut(ctx context.Context, err error) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return true
	}
	return errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// canReturnResponse reports whether the loop gave up with a response whose
// context is live. x may be nil.
func (x *exchange) canReturnResponse() bool { return x != nil && x.ctx.Err() == nil }

// releaseResources ends the exchange's context. It may be called more than once.
func (x *exchange) releaseResources() {
	x.cancel(nil)
	x.tracker.stopTracking()
	if x.releaseAttempt != nil {
		x.releaseAttempt()
	}
}

// closeBody closes the body of a response that the caller got.
func (x *exchange) closeBody() error {
	defer x.releaseResources()
	if x.tracker.getTransmission().isWritingHTTP2() {
		x.cancel(nil)
		if isBlocked := x.checkConnection(false); isBlocked {
			go x.body.Close() // it waits for the connection's write lock
			return nil
		}
	}
	return x.body.Close()
}

// discardResponse drains and closes a response that the caller will not get.
// Both can block, whatever the context, on an HTTP/2 connection whose peer has
// stopped reading, so it waits for drainTimeout at most. x may be nil.
func (x *exchange) discardResponse() {
	if x == nil {
		return
	}
	defer x.releaseResources()
	resp := x.resp
	if resp.Body == nil || resp.Body == http.NoBody {
		return
	}
	closeBody := sync.OnceValue(resp.Body.Close)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if !resp.Close && resp.ContentLength <= maxDrainBytes && resp.StatusCode != http.StatusSwitchingProtocols {
			_, _ = io.CopyN(io.Discard, resp.Body, maxDrainBytes+1)
		}
		_ = closeBody()
	}()
	if !waitForClose(closed, drainTimeout) {
		go func() { _ = closeBody() }() // interrupts a body that ignores its context
	}
}

// waitForClose reports whether done was closed within timeout.
func waitForClose(done <-chan struct{}, timeout time.Duration) bool {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}
