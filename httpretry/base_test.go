package httpretry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/bide/bide"
	"github.com/bide/bide/httpretry"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// newSigningTransport copies the body into a header, and assumes that GetBody is set.
func newSigningTransport(base http.RoundTripper) http.RoundTripper {
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		body, err := req.GetBody()
		if err != nil {
			return nil, err
		}
		defer body.Close()
		content, err := io.ReadAll(body)
		if err != nil {
			return nil, err
		}
		req = req.Clone(req.Context())
		req.Header.Set("Signature", string(content))
		return base.RoundTrip(req)
	})
}

func TestSigningBaseKeepsGetBody(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, r *http.Request) {
			if n%2 == 1 {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, "%s %s", body, r.Header.Get("Signature"))
		})
		s.transport.Base = newSigningTransport(s.transport.Base)
		for range 3 {
			assertResponse(t, s.client, newRequest(t, "POST", s.URL, "pay"), 200, "pay pay")
		}
	})
}

func TestPostIsSentOnceBehindAnyBase(t *testing.T) {
	for name, wrapBase := range map[string]func(http.RoundTripper) http.RoundTripper{
		"cloning": func(base http.RoundTripper) http.RoundTripper { return cloningTransport{base} },
		"signing": newSigningTransport,
		"without cancellation": func(base http.RoundTripper) http.RoundTripper {
			return roundTripFunc(func(req *http.Request) (*http.Response, error) {
				return base.RoundTrip(req.WithContext(context.WithoutCancel(req.Context())))
			})
		},
	} {
		for _, body := range []string{"", "pay"} {
			for _, useTLS := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s/%q/TLS=%t", name, body, useTLS), func(t *testing.T) {
					url, base, requestCount := startFrameServer(t, useTLS, replyProtocolError, 5)
					client := &http.Client{Transport: &httpretry.Transport{Base: wrapBase(base), Policy: newPolicy(3)}}
					for callCount := range int64(2) { // with GetBody, and perhaps without
						_ = requireError(t, client, newRequest(t, "POST", url, body))
						assertEqual(t, "requests", requestCount.Load(), callCount+1)
					}
				})
			}
		}
	}
}

func TestWrappedPostSurvivesGoAwayWithoutTLS(t *testing.T) {
	firstURL, base, _ := startFrameServer(t, false, nil, 0)
	url, _, requestCount := startFrameServer(t, false, replyGoAway, 2)
	client := &http.Client{Transport: &httpretry.Transport{Base: cloningTransport{base}, Policy: newPolicy(3)}}
	assertResponse(t, client, newRequest(t, "POST", firstURL, "first"), 200, "")
	assertResponse(t, client, newRequest(t, "POST", url, "pay"), 200, "")
	assertEqual(t, "requests", requestCount.Load(), 3)
}

// The Transport's own record of its Base must not keep it alive.
func TestTransportIsCollected(t *testing.T) {
	url, base, _ := startFrameServer(t, true, nil, 0)
	transport := &httpretry.Transport{Base: cloningTransport{base}}
	assertResponse(t, &http.Client{Transport: transport}, newRequest(t, "POST", url, "pay"), 200, "")
	pointer := weak.Make(transport)
	base.CloseIdleConnections()
	waitUntil(t, "the Transport is collected", func() bool {
		runtime.GC()
		return pointer.Value() == nil
	})
}

func TestRetirementSuitsABaseThatReadsBodies(t *testing.T) {
	t.Run("signing", func(t *testing.T) {
		t.Parallel()
		p := newPolicy(2)
		p.Timeout = time.Second
		s := startServerWithSilentConnection(t, p)
		s.transport.Base = newSigningTransport(s.transport.Base)
		assertResponse(t, s.client, newRequest(t, "PUT", s.URL, "abc"), 200, "abc")
		assertEqual(t, "requests", s.requests.Load(), 2)
	})
	t.Run("panicking", func(t *testing.T) {
		t.Parallel()
		s := startServerWithSilentConnection(t, bide.Policy{Timeout: time.Second})
		base, hasPanicked := s.transport.Base, new(atomic.Bool)
		s.transport.Base = roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if req.Body == nil {
				hasPanicked.Store(true)
				panic("nil Body")
			}
			return base.RoundTrip(req)
		})
		_ = requireError(t, s.client, newRequest(t, "POST", s.URL, "pay"))
		waitUntil(t, "Base has panicked", hasPanicked.Load)
	})
}

// That Body was not read proves nothing if Base sent another.
func TestPartlySentPostIsNotRetriedBehindABaseThatReplacesBody(t *testing.T) {
	p := newPolicy(3)
	p.IdleTimeout = time.Minute
	s := startServer(t, "http", p, echoBody)
	base := s.transport.Base.(*http.Transport)
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		isBroken := new(atomic.Bool)
		isBroken.Store(true)
		return faultyConn{conn, isBroken, func(conn net.Conn, p []byte) (int, error) {
			if p[0] == 'x' { // the body
				return failWrite(conn, p)
			}
			return conn.Write(p)
		}}, err
	}
	s.transport.Base = roundTripFunc(func(req *http.Request) (_ *http.Response, err error) {
		defer req.Body.Close()
		req = req.Clone(req.Context())
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
		return base.RoundTrip(req)
	})
	err := requireError(t, s.client, newRequest(t, "POST", s.URL, strings.Repeat("x", 100_000)))
	loopErr, _ := errors.AsType[*bide.Error](err)
	assertEqual(t, "attempts", loopErr.Attempts, 1)
}

func TestPostIsSentOnceBehindABaseThatDropsTheContext(t *testing.T) {
	url, base, requestCount := startFrameServer(t, true, replyProtocolError, 5)
	client := &http.Client{Transport: &httpretry.Transport{Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
		return base.RoundTrip(req.Clone(context.Background()))
	})}}
	_ = requireError(t, client, newRequest(t, "POST", url, "pay"))
	assertEqual(t, "requests", requestCount.Load(), 1)
}
