package httpretry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// validateURL refuses what net/http refuses over HTTP/1.1. Over HTTP/2 it would
// send the request, and the server's PROTOCOL_ERROR would look transient.
func validateURL(u *url.URL) error {
	if u != nil && (hasControlByte(u.RawQuery) || hasControlByte(u.Opaque)) {
		return errors.New("the request's URL has a control character")
	}
	return nil
}

func hasControlByte(s string) bool {
	return slices.ContainsFunc([]byte(s), func(b byte) bool { return b < ' ' || b == 0x7f })
}

var idempotencyHeaders = []string{"Idempotency-Key", "X-Idempotency-Key"}

// isIdempotent follows RFC 9110, section 9.2.2, and net/http on the headers. A
// header without values is net/http's way to declare a request idempotent and
// send nothing. A blank key is a mistake.
func isIdempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return sendsIdempotencyKey(req) || slices.ContainsFunc(idempotencyHeaders, func(name string) bool {
		values, ok := req.Header[name]
		return ok && len(values) == 0
	})
}

func sendsIdempotencyKey(req *http.Request) bool {
	return slices.ContainsFunc(idempotencyHeaders, func(name string) bool { return strings.TrimSpace(req.Header.Get(name)) != "" })
}

func hasIdempotencyHeader(req *http.Request) bool {
	return slices.ContainsFunc(idempotencyHeaders, func(name string) bool {
		_, ok := req.Header[name]
		return ok
	})
}

func isRetryableStatus(req *http.Request, code int) bool {
	return code == http.StatusTooManyRequests || isTransientStatus(code) && isIdempotent(req)
}

const statusOverloaded = 529

func isTransientStatus(code int) bool {
	switch code {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		520, 521, 522, 523, 524, 527, // Cloudflare got no valid response from the origin
		statusOverloaded:
		return true
	}
	return false
}

// isTransientError rules errors out, not in: many of the ways in which a
// connection breaks have no type, least of all behind another RoundTripper.
func isTransientError(err error) bool {
	if hasErrorType[*tls.CertificateVerificationError](err) || hasErrorType[tls.RecordHeaderError](err) ||
		hasErrorType[x509.UnknownAuthorityError](err) || hasErrorType[x509.HostnameError](err) ||
		hasErrorType[x509.CertificateInvalidError](err) {
		return false
	}
	text := err.Error()
	return !isTunnelRefusal(text) && !containsAny(text, malformedRequestSubstrings) && !containsAny(text, permanentErrorSubstrings)
}

// isTunnelRefusal recognizes a proxy's final response to CONNECT, of which
// net/http keeps only the reason phrase. Repeating a wrong password can lock an account.
func isTunnelRefusal(phrase string) bool {
	for code := http.StatusMultipleChoices; code <= http.StatusNetworkAuthenticationRequired; code++ {
		if phrase == http.StatusText(code) {
			return phrase != "" && !isTransientStatus(code)
		}
	}
	return false
}

func hasErrorType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// These identify errors that the standard library gives no type. Tests provoke
// them, so that a change of wording is noticed.
var (
	malformedRequestSubstrings = []string{
		"unsupported protocol scheme",
		"net/http: invalid ", // method, header or trailer
		"http: nil Request.",
		"http: no Host in request URL",
		"http: ContentLength=",
		"http: Request.ContentLength=",
		"http2: invalid ",
		"invalid Trailer key",
		"request body larger than specified content length",
		"invalid port",
	}
	permanentErrorSubstrings = []string{
		// The server refuses our certificate, or any that we could offer.
		"remote error: tls: bad certificate",
		"remote error: tls: certificate required",
		"remote error: tls: expired certificate",
		"remote error: tls: revoked certificate",
		"remote error: tls: unknown certificate",
		"remote error: tls: unsupported certificate",
		"remote error: tls: handshake failure",
		"remote error: tls: protocol version not supported",
		// A response's body is corrupt.
		"server replied with more than declared Content-Length",
		// Request.Cancel was closed.
		"net/http: request canceled",
	}
)
