package httpretry

import (
	"errors"
	"io"
	"net/http"
	"runtime"
	"sync"
	"weak"
)

// Given GetBody, net/http resends after any of several HTTP/2 errors, and does not
// say which. Without it, it returns the error, and a request that met a GOAWAY can
// be retried. But a Base that wraps the real transport may need GetBody, as a signer
// does, so it keeps GetBody until it has sent such a request without calling it.

// baseCallsGetBody maps a weak.Pointer[Transport] to whether its Base has called
// GetBody. It is no field, because a Transport may be copied while it is in use.
var baseCallsGetBody sync.Map

// shouldHideGetBody reports whether Base gets req, which is not idempotent, without GetBody.
func (t *Transport) shouldHideGetBody(req *http.Request) bool {
	if base, ok := t.getBase().(*http.Transport); ok {
		return isHTTPS(req) || base.Protocols != nil && base.Protocols.UnencryptedHTTP2()
	}
	value, _ := baseCallsGetBody.Load(weak.Make(t))
	isCalled, isKnown := value.(bool)
	return isKnown && !isCalled
}

// recordGetBodyUse records whether Base called GetBody for a request that is not
// idempotent. Once it has, that is final.
func (t *Transport) recordGetBodyUse(isCalled bool) {
	key := weak.Make(t)
	if _, isKnown := baseCallsGetBody.LoadOrStore(key, isCalled); !isKnown {
		runtime.AddCleanup(t, baseCallsGetBody.Delete, any(key))
	} else if isCalled {
		baseCallsGetBody.CompareAndSwap(key, false, true)
	}
}

var errUntracedResend = errors.New("GetBody was called after Body was closed, for a request that is not idempotent and may have been processed")

// getBody is the GetBody that Base gets.
func (x *exchange) getBody() (io.ReadCloser, error) {
	c := x.call
	// While a response is due, the caller is net/http, whose resend sendTracker checks.
	if t := x.tracker.getTransmission(); x.mustNotResend && (t.conn == nil || t.isAnswered) {
		// Below a Base that drops the context, only the closed Body shows a resend.
		if t.conn == nil && x.tracker.body != nil && x.tracker.body.isClosed.Load() {
			return nil, errUntracedResend
		}
		c.recordGetBodyUse(true)
	}
	body, err := c.upload.reopenBody()
	if err != nil {
		return nil, err
	}
	return x.trackBody(body), nil
}

func isHTTPS(req *http.Request) bool { return req.URL != nil && req.URL.Scheme == "https" }
