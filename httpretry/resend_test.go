package httpretry_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/httpretry"
	"github.com/bide/bide/internal/testserver"
)

// encodeFrame follows RFC 9113, section 4.1.
func encodeFrame(frameType, flags byte, streamID uint32, payload ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0, 0, byte(len(payload)), frameType, flags}, streamID), payload...)
}

// A frameReply returns the frames that answer a complete request.
type frameReply func(streamID uint32) []byte

func replyOK(id uint32) []byte            { return encodeFrame(1, 5, id, 0x88) }
func replyProtocolError(id uint32) []byte { return encodeFrame(3, 0, id, 0, 0, 0, 1) }
func replyRefusedStream(id uint32) []byte { return encodeFrame(3, 0, id, 0, 0, 0, 7) }
func replyGoAway(uint32) []byte           { return encodeFrame(7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0) }
func replyGoAwayWithError(uint32) []byte  { return encodeFrame(7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 11) }

func replyEarlyHintsThenProtocolError(id uint32) []byte {
	return append(encodeFrame(1, 4, id, 0x08, 3, '1', '0', '3'), replyProtocolError(id)...)
}

// startFrameServer starts an HTTP/2 server that gives its first failureCount
// requests reply, and the others status 200.
func startFrameServer(t *testing.T, useTLS bool, reply frameReply, failureCount int64) (url string, base *http.Transport, requestCount *atomic.Int64) {
	requestCount = new(atomic.Int64)
	serveConnection := func(conn net.Conn) {
		defer context.AfterFunc(t.Context(), func() { conn.Close() })()
		_, _ = io.CopyN(io.Discard, conn, 24) // the preface
		_, _ = conn.Write(encodeFrame(4, 0, 0))
		for header := make([]byte, 9); ; {
			if _, err := io.ReadFull(conn, header); err != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(header)>>8))
			if header[3] > 1 || header[4]&1 == 0 { // not DATA or HEADERS with END_STREAM
				continue
			}
			if id := binary.BigEndian.Uint32(header[5:]); requestCount.Add(1) <= failureCount {
				_, _ = conn.Write(reply(id))
			} else {
				_, _ = conn.Write(replyOK(id))
			}
		}
	}
	if !useTLS {
		address := testserver.Listen(t, "tcp", "127.0.0.1:0", serveConnection)
		base = &http.Transport{Protocols: new(http.Protocols)}
		base.Protocols.SetUnencryptedHTTP2(true)
		return "http://" + address, base, requestCount
	}
	s := httptest.NewUnstartedServer(nil)
	s.EnableHTTP2, s.Config.ErrorLog = true, discardLogger
	s.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { serveConnection(conn) },
	}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s.URL, s.Client().Transport.(*http.Transport), requestCount
}

// A cloningTransport wraps a transport as otelhttp and oauth2 do.
type cloningTransport struct{ base http.RoundTripper }

func (c cloningTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {}}))
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = struct{ io.ReadCloser }{req.Body}
	}
	return c.base.RoundTrip(req)
}

// sendFirstPost shows transport whether its Base, which wraps another, calls GetBody.
func sendFirstPost(t *testing.T, transport *httpretry.Transport) {
	url, _, _ := startFrameServer(t, true, nil, 0)
	assertResponse(t, &http.Client{Transport: transport}, newRequest(t, "POST", url, "first"), 200, "")
}

func TestHTTP2Resends(t *testing.T) {
	const always = 1 << 30
	for _, c := range []struct {
		name, method, body string
		reply              frameReply
		failureCount       int64
		expectedRequests   int64
		succeeds           bool
	}{
		{"PROTOCOL_ERROR", "POST", "pay", replyProtocolError, always, 1, false},
		{"PROTOCOL_ERROR", "POST", "", replyProtocolError, always, 1, false},
		{"PROTOCOL_ERROR after 103", "POST", "", replyEarlyHintsThenProtocolError, always, 1, false},
		{"PROTOCOL_ERROR after 103", "GET", "", replyEarlyHintsThenProtocolError, always, 6, false},
		{"PROTOCOL_ERROR", "GET", "", replyProtocolError, always, 6, false},
		{"PROTOCOL_ERROR", "PUT", "abc", replyProtocolError, always, 6, false},
		{"PROTOCOL_ERROR thrice", "PUT", "abc", replyProtocolError, 3, 4, true},
		{"REFUSED_STREAM", "POST", "pay", replyRefusedStream, 2, 3, true},
		{"REFUSED_STREAM for ever", "POST", "pay", replyRefusedStream, always, 3, false},
		{"REFUSED_STREAM", "POST", "", replyRefusedStream, 1, 2, true},
		{"REFUSED_STREAM twice", "POST", "", replyRefusedStream, 2, 3, true},
		{"GOAWAY", "POST", "pay", replyGoAway, 2, 3, true},
		{"GOAWAY with an error", "POST", "pay", replyGoAwayWithError, 2, 3, true},
		{"GOAWAY for ever", "POST", "pay", replyGoAway, always, 3, false},
		{"GOAWAY", "GET", "", replyGoAway, 3, 4, true},
		{"GOAWAY, which looks like PROTOCOL_ERROR", "POST", "", replyGoAway, 1, 1, false},
	} {
		for _, variant := range []string{"direct", "wrapped", "unencrypted"} {
			t.Run(fmt.Sprintf("%s/%s %q/%s", c.name, c.method, c.body, variant), func(t *testing.T) {
				t.Parallel()
				url, base, requestCount := startFrameServer(t, variant != "unencrypted", c.reply, c.failureCount)
				transport := &httpretry.Transport{Base: base, Policy: newPolicy(3)}
				if variant == "wrapped" {
					transport.Base = cloningTransport{base}
					sendFirstPost(t, transport)
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // ends an unbounded loop
				defer cancel()
				resp, err := transport.RoundTrip(newRequest(t, c.method, url, c.body).WithContext(ctx))
				if err == nil {
					resp.Body.Close()
				}
				assertEqual(t, fmt.Sprintf("succeeded (error %v)", err), err == nil, c.succeeds)
				assertEqual(t, "matches context.Canceled", errors.Is(err, context.Canceled), false)
				assertEqual(t, "requests", requestCount.Load(), c.expectedRequests)
			})
		}
	}
}

// startServerWithIdlePool leaves poolSize idle connections in the client's pool.
func startServerWithIdlePool(t *testing.T, protocol string, poolSize int, p bide.Policy, wrapConn func(net.Conn) net.Conn, h handler) *server {
	var arrived, finished sync.WaitGroup
	arrived.Add(poolSize)
	s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, r *http.Request) {
		if n > poolSize {
			h(n-poolSize, w, r)
			return
		}
		arrived.Done()
		arrived.Wait()
	})
	base := s.transport.Base.(*http.Transport)
	base.MaxIdleConnsPerHost = poolSize
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil && wrapConn != nil && s.requests.Load() < int64(poolSize) {
			conn = wrapConn(conn)
		}
		return conn, err
	}
	for range poolSize {
		finished.Go(func() { assertResponse(t, s.Client(), newRequest(t, "GET", s.URL, ""), 200, "") })
	}
	finished.Wait()
	return s
}

func TestHTTP1ResendsAreBounded(t *testing.T) {
	for _, c := range []struct {
		method, body string
		key          []string
		maxRequests  int64
	}{
		{"GET", "", nil, 4},
		{"POST", "pay", []string{"k"}, 4},
		{"POST", "pay", nil, 1},
		{"POST", "", nil, 1},
		{"POST", "pay", []string{""}, 1},
		{"POST", "", []string{""}, 1},
	} {
		for _, protocol := range []string{"http", "tls"} {
			t.Run(fmt.Sprintf("%s %q %q/%s", c.method, c.body, c.key, protocol), func(t *testing.T) {
				s := startServerWithIdlePool(t, protocol, 20, newPolicy(2), nil, func(int, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
				s.transport.Base = cloningTransport{s.transport.Base}
				req := newRequest(t, c.method, s.URL, c.body)
				if c.key != nil {
					req.Header["Idempotency-Key"] = c.key
				}
				_ = requireError(t, s.client, req)
				s.Close() // waits for a request that is still in flight
				if count := s.requests.Load() - 20; count < 1 || count > c.maxRequests {
					t.Errorf("%d requests, expected from 1 to %d", count, c.maxRequests)
				}
			})
		}
	}
}

// A faultyConn passes its writes to write while isBroken is set.
type faultyConn struct {
	net.Conn
	isBroken *atomic.Bool
	write    func(net.Conn, []byte) (int, error)
}

func (c faultyConn) Write(p []byte) (int, error) {
	if !c.isBroken.Load() {
		return c.Conn.Write(p)
	}
	if _, err := c.Conn.Write(nil); err != nil { // a closed socket takes no bytes
		return 0, err
	}
	return c.write(c.Conn, p)
}

func discardWrite(_ net.Conn, p []byte) (int, error) { return len(p), nil }
func failWrite(net.Conn, []byte) (int, error)        { return 0, syscall.EPIPE }

func closeOnWrite(conn net.Conn, p []byte) (int, error) {
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		return 0, err // as a real write to a closed connection
	}
	return len(p), nil
}

func TestDeadPoolDoesNotExhaustTheAttempts(t *testing.T) {
	for name, c := range map[string]struct {
		write        func(net.Conn, []byte) (int, error)
		method, body string
		poolSize     int
		maxAttempts  int
	}{
		"closed":             {closeOnWrite, "GET", "", 20, 1},
		"silent":             {discardWrite, "GET", "", 20, 2},
		"silent, large body": {discardWrite, "PUT", strings.Repeat("x", 100_000), 20, 2},
		"reset":              {failWrite, "POST", "pay", 1, 2},
		"reset, no body":     {failWrite, "POST", "", 20, 1},
	} {
		for _, protocol := range []string{"http", "tls"} {
			t.Run(name+"/"+protocol, func(t *testing.T) {
				t.Parallel()
				var isBroken atomic.Bool
				p := newPolicy(c.maxAttempts)
				p.Timeout = 2 * time.Second
				s := startServerWithIdlePool(t, protocol, c.poolSize, p,
					func(conn net.Conn) net.Conn { return faultyConn{conn, &isBroken, c.write} }, echoBody)
				isBroken.Store(true)
				assertResponse(t, s.client, newRequest(t, c.method, s.URL, c.body), 200, c.body)
				assertEqual(t, "requests", s.requests.Load()-int64(c.poolSize), 1)
			})
		}
	}
}

func echoBody(_ int, w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

// A Base may make several requests with one context, as for an authentication challenge.
func TestSequentialRequestsOfBaseAreNotResends(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, echoBody)
		base := s.transport.Base
		s.transport.Base = &stubTransport{stub: func(_ int, req *http.Request) (*http.Response, error) {
			for range 3 {
				assertResponse(t, s.Client(), newRequest(t, "POST", s.URL, "token").WithContext(req.Context()), 200, "token")
			}
			return base.RoundTrip(req)
		}}
		assertResponse(t, s.client, newRequest(t, "POST", s.URL, "pay"), 200, "pay")
		assertEqual(t, "requests", s.requests.Load(), 4)
	})
}

// nginx sends GOAWAY after keepalive_requests, while other streams are in flight.
func TestPostsSurviveGracefulShutdownsOfNginx(t *testing.T) {
	nginx := testserver.Use(t, testserver.Nginx, "keepalive_requests 50;", "return 200 ok;")
	client := &http.Client{Transport: &httpretry.Transport{Base: newNginxTransport(t, nginx, true), Policy: newPolicy(20)}}
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() {
			for range 50 {
				assertResponse(t, client, newRequest(t, "POST", "https://"+nginx.TLSAddr, "pay"), 200, "ok")
			}
		})
	}
	wg.Wait()
}

// The connection closes after net/http has chosen it, and before it is written to.
func TestPostIsRetriedWhenItsConnectionClosesUnused(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			closed := make(chan struct{})
			s := startServerWithIdlePool(t, protocol, 1, newPolicy(2), func(conn net.Conn) net.Conn {
				return &closeNotifyingConn{conn, sync.OnceFunc(func() { close(closed) })}
			}, echoBody)
			closeConnection := sync.OnceFunc(func() {
				s.CloseClientConnections()
				<-closed
			})
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { closeConnection() }})
			assertResponse(t, s.client, newRequest(t, "POST", s.URL, "pay").WithContext(ctx), 200, "pay")
			assertEqual(t, "requests", s.requests.Load(), 2)
		})
	}
}

// RFC 9113, section 8.1.1, has a server reset a stream whose body is too short.
func TestShortBodyIsNotRetriedOverHTTP2(t *testing.T) {
	url, base, requestCount := startFrameServer(t, true, replyProtocolError, 100)
	req := newRequest(t, "PUT", url, "abc")
	req.ContentLength = 5
	err := requireError(t, &http.Client{Transport: &httpretry.Transport{Base: base, Policy: newPolicy(3)}}, req)
	if !errors.Is(err, bide.ErrPermanent) || !strings.Contains(err.Error(), "ContentLength=5 with Body length 3") {
		t.Errorf("got %v, expected a permanent error that names both lengths", err)
	}
	assertEqual(t, "requests", requestCount.Load(), 1)
}

// Servers send 102 to keep a slow request's connection open.
func TestManyInterimResponses(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, func(_ int, w http.ResponseWriter, _ *http.Request) {
			for range 500 {
				w.WriteHeader(http.StatusProcessing)
			}
		})
		assertResponse(t, s.client, newRequest(t, "POST", s.URL, ""), 200, "")
	})
}
