package httpretry_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/httpretry"
)

// startServerWithSilentConnection returns a client whose one pooled HTTP/2
// connection discards all writes, like a NAT whose mapping has expired.
func startServerWithSilentConnection(t *testing.T, p bide.Policy) *server {
	isBroken := new(atomic.Bool)
	s := startServerWithIdlePool(t, "h2", 1, p, func(conn net.Conn) net.Conn { return faultyConn{conn, isBroken, discardWrite} }, echoBody)
	t.Cleanup(s.CloseClientConnections)
	s.transport.Base = cloningTransport{s.transport.Base}
	isBroken.Store(true)
	return s
}

func TestRetryLeavesASilentConnection(t *testing.T) {
	for name, p := range map[string]bide.Policy{
		"Timeout":     {Timeout: 2 * time.Second},
		"IdleTimeout": {IdleTimeout: 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p.Backoff = newPolicy(2).Backoff
			s := startServerWithSilentConnection(t, p)
			var wg sync.WaitGroup
			for range 10 {
				wg.Go(func() { assertResponse(t, s.client, newRequest(t, "PUT", s.URL, "abc"), 200, "abc") })
			}
			wg.Wait()
			assertEqual(t, "requests", s.requests.Load(), 11)
		})
	}
}

func TestLaterCallLeavesASilentConnection(t *testing.T) {
	s := startServerWithSilentConnection(t, bide.Policy{})
	s.client.Timeout = 300 * time.Millisecond
	assertEqual(t, "is a timeout", os.IsTimeout(requireError(t, s.client, newRequest(t, "POST", s.URL, "pay"))), true)
	s.client.Timeout = 10 * time.Second
	assertResponse(t, s.client, newRequest(t, "POST", s.URL, "pay"), 200, "pay")
	assertEqual(t, "connections", s.conns.Load(), 2)
	assertEqual(t, "requests", s.requests.Load(), 2)
}

func TestTimeoutDoesNotBreakOtherStreams(t *testing.T) {
	t.Parallel()
	finishStream := make(chan struct{})
	p := newPolicy(2)
	p.Timeout = time.Second
	s := startServer(t, "h2", p, func(n int, w http.ResponseWriter, r *http.Request) {
		switch n {
		case 1:
			w.(http.Flusher).Flush()
			<-finishStream
			_, _ = io.WriteString(w, "complete")
		case 2:
			<-r.Context().Done()
		}
	})
	stream, err := s.Client().Get(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	assertResponse(t, s.client, newRequest(t, "GET", s.URL, ""), 200, "")
	close(finishStream)
	body, err := io.ReadAll(stream.Body)
	assertEqual(t, "the stream's body", string(body), "complete")
	assertEqual(t, "the stream's error", err, nil)
	assertEqual(t, "requests", s.requests.Load(), 3)
	waitUntil(t, "the retired connection is closed", func() bool { return s.conns.Load() == 2 && s.open.Load() == 1 })
}

func TestTimeoutKeepsAConnectionThatResponds(t *testing.T) {
	t.Parallel()
	p := newPolicy(1)
	p.Timeout = 2 * time.Second
	s := startServer(t, "h2", p, func(_ int, _ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			<-r.Context().Done()
		}
	})
	assertResponse(t, s.client, newRequest(t, "GET", s.URL, ""), 200, "")
	var hasTimedOut atomic.Bool
	go func() {
		defer hasTimedOut.Store(true)
		_ = requireError(t, s.client, newRequest(t, "GET", s.URL+"/slow", ""))
	}()
	waitUntil(t, "the slow request has timed out", func() bool {
		isDone := hasTimedOut.Load()
		assertResponse(t, s.client, newRequest(t, "GET", s.URL, ""), 200, "")
		return isDone
	})
	assertEqual(t, "connections", s.conns.Load(), 1)
}

// The peer stops reading an upload, which leaves net/http blocked in a write
// with the connection's lock held. Small socket buffers stand in for a slow network.
func TestBlockedUploadKeepsTheTimeouts(t *testing.T) {
	for name, c := range map[string]struct {
		method         string
		responds       bool
		expectedStatus int
	}{
		"503 is retried":  {"PUT", true, 200},
		"503 is returned": {"POST", true, 503},
		"no response":     {"PUT", false, 200},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var uploadCount atomic.Int64
			s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Method == http.MethodGet || uploadCount.Add(1) > 1:
				case c.responds:
					time.Sleep(500 * time.Millisecond)
					http.Error(w, "busy", http.StatusServiceUnavailable)
				default:
					<-r.Context().Done()
				}
			}))
			s.EnableHTTP2, s.Config.ErrorLog = true, discardLogger
			s.Config.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerConnection: 1 << 28, MaxReceiveBufferPerStream: 1 << 21}
			s.StartTLS()
			t.Cleanup(s.Close)
			url := "https://" + startProxy(t, s.Listener.Addr().String(), func(n int) fault {
				if n == 1 {
					return fault{stallFault, 20_000, true}
				}
				return fault{}
			})
			base := s.Client().Transport.(*http.Transport)
			t.Cleanup(base.CloseIdleConnections)
			firstClosed := make(chan struct{})
			var dialCount atomic.Int64
			base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				if err != nil || dialCount.Add(1) > 1 {
					return conn, err
				}
				return &closeNotifyingConn{conn, sync.OnceFunc(func() { close(firstClosed) })}, conn.(*net.TCPConn).SetWriteBuffer(64 << 10)
			}
			p := newPolicy(2)
			p.Timeout = 3 * time.Second
			client := &http.Client{Transport: &httpretry.Transport{Base: base, Policy: p}}
			assertResponse(t, client, newRequest(t, "GET", url, ""), 200, "") // learns the server's window

			resp, err := client.Do(newRequest(t, c.method, url, strings.Repeat("x", 4<<20)))
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			assertEqual(t, "status", resp.StatusCode, c.expectedStatus)
			assertResponse(t, client, newRequest(t, "GET", url, ""), 200, "")
			select {
			case <-firstClosed:
				t.Error("the calls waited until the blocked connection was closed")
			default:
			}
			select {
			case <-firstClosed:
			case <-time.After(time.Minute):
				t.Error("the blocked connection was not closed")
			}
		})
	}
}

type closeNotifyingConn struct {
	net.Conn
	onClose func()
}

func (c *closeNotifyingConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}

func TestEmptyResponseNeedsNoClose(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, func(int, http.ResponseWriter, *http.Request) {})
		s.transport.Base = cloningTransport{s.transport.Base} // exposes the attempt's context
		for _, method := range []string{"GET", "HEAD"} {
			resp, err := s.client.Do(newRequest(t, method, s.URL, ""))
			if err != nil {
				t.Fatal(err)
			}
			assertEqual(t, "the error of the attempt's context", resp.Request.Context().Err(), context.Canceled)
		}
	})
}
