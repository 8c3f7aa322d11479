package httpretry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/bide/bide"
)

const defaultMaxRetryAfter = 2 * time.Minute

// A StatusError stands for a response that counts as a failed attempt. It omits
// the URL's path and query, which may hold secrets.
type StatusError struct {
	Method, Host string
	Code         int

	isPermanent, isThrottled bool
	retryAfter               time.Duration
	loopErr                  *bide.Error // of the Transport that gave up on the response
}

// Error names the request and the status.
func (e *StatusError) Error() string {
	return fmt.Sprintf("%s %s: status %d", e.Method, e.Host, e.Code)
}

var errStatus = errors.New("unsuccessful HTTP status")

// Unwrap returns the error's marks, such as [bide.Permanent]. They are inside,
// so that hooks see the StatusError itself.
func (e *StatusError) Unwrap() error {
	err := errStatus
	if e.loopErr != nil {
		err = e.loopErr
	}
	if e.retryAfter > 0 {
		err = bide.RetryAfter(err, e.retryAfter)
	}
	if e.isThrottled {
		err = bide.MarkThrottled(err)
	}
	if e.isPermanent {
		err = bide.Permanent(err)
	}
	return err
}

func newStatusError(req *http.Request, resp *http.Response, isRetryable bool, maxRetryAfter time.Duration) *StatusError {
	e := &StatusError{Method: cmp.Or(req.Method, http.MethodGet), Code: resp.StatusCode, isPermanent: !isRetryable}
	if req.URL != nil {
		e.Host = req.URL.Host
	}
	if !isRetryable && !isTransientStatus(e.Code) {
		return e
	}
	retryAfter, hasHint := ParseRetryAfter(resp)
	switch e.Code {
	case http.StatusTooManyRequests:
		e.isThrottled = true
	case http.StatusServiceUnavailable, statusOverloaded, http.StatusForbidden: // 403 only if ShouldRetry accepted it
		e.isThrottled = hasHint
	}
	if retryAfter > cmp.Or(maxRetryAfter, defaultMaxRetryAfter) {
		e.isPermanent = true // without the mark, which would hold a shared Throttle as long
	} else {
		e.retryAfter = retryAfter
	}
	return e
}

// CheckResponse returns nil for a status below 400, and otherwise a
// [*StatusError] with the marks that a [Transport] gives it: [bide.Permanent]
// unless the request may be retried, [bide.RetryAfter] and [bide.MarkThrottled].
// It neither reads nor closes the body.
//
// If a Transport gave up on resp, the error also matches that [*bide.Error], so
// that an outer loop can decline to multiply its attempts.
func CheckResponse(resp *http.Response) error {
	if resp.StatusCode < http.StatusBadRequest {
		return nil
	}
	req := resp.Request
	if req == nil {
		req = new(http.Request)
	}
	if attached, ok := req.Context().Value(statusErrorKey{}).(*attachedStatusError); ok && attached.req == req {
		return &attached.err
	}
	return newStatusError(req, resp, isRetryableStatus(req, resp.StatusCode), 0)
}

type statusErrorKey struct{}

type attachedStatusError struct {
	req *http.Request // another request may inherit the context
	err StatusError
}

// attachStatusError stores why the loop gave up for CheckResponse. It uses the
// context of resp.Request, because http.Client may replace resp.Body.
func attachStatusError(resp *http.Response, req *http.Request, statusErr *StatusError, loopErr *bide.Error) *http.Response {
	if resp.StatusCode < http.StatusBadRequest {
		return resp
	}
	attached := &attachedStatusError{err: *statusErr}
	attached.err.loopErr = loopErr
	req = cmp.Or(resp.Request, req)
	attached.req = req.WithContext(context.WithValue(req.Context(), statusErrorKey{}, attached))
	resp.Request = attached.req
	return resp
}
