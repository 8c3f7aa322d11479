// Package http_test runs httpretry above the otelhttp and oauth2 transports.
package http_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.uber.org/goleak"
	"golang.org/x/net/http2"
	"golang.org/x/oauth2"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/httpretry"
	"github.com/bide/bide/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A clientFactory returns a retrying client whose Base wraps base.
type clientFactory func(base http.RoundTripper, p bide.Policy) *http.Client

func runForEachWrapper(t *testing.T, test func(*testing.T, clientFactory)) {
	addTracing := func(base http.RoundTripper) http.RoundTripper { return otelhttp.NewTransport(base) }
	addToken := func(base http.RoundTripper) http.RoundTripper {
		return &oauth2.Transport{Base: base, Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "token"})}
	}
	for name, wrapBase := range map[string]func(http.RoundTripper) http.RoundTripper{
		"otelhttp": addTracing,
		"oauth2":   addToken,
		"both":     func(base http.RoundTripper) http.RoundTripper { return addTracing(addToken(base)) },
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(base http.RoundTripper, p bide.Policy) *http.Client {
				p.Backoff = backoff.Immediate().MaxAttempts(20)
				return &http.Client{Transport: &httpretry.Transport{Base: wrapBase(base), Policy: p}}
			})
		})
	}
}

// newServer returns an HTTPS server that has not been started.
func newServer(t *testing.T, useHTTP2 bool, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.Config.ErrorLog = useHTTP2, log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

// sendRequest returns the body of a response with status 200.
func sendRequest(client *http.Client, method, url, body string) ([]byte, error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if err := httpretry.CheckResponse(resp); err != nil {
		return nil, err
	}
	return io.ReadAll(resp.Body)
}

func TestPostIsSentOnceAfterProtocolError(t *testing.T) {
	runForEachWrapper(t, func(t *testing.T, newClient clientFactory) {
		var requestCount atomic.Int64
		server := newServer(t, true, nil)
		server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
			"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
				_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
				framer := http2.NewFramer(conn, conn)
				_ = framer.WriteSettings()
				for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
					if _, ok := frame.(*http2.HeadersFrame); ok {
						requestCount.Add(1)
						_ = framer.WriteRSTStream(frame.Header().StreamID, http2.ErrCodeProtocol)
					}
				}
			},
		}
		server.StartTLS()
		defer server.CloseClientConnections()
		client := newClient(server.Client().Transport, bide.Policy{TotalTimeout: 10 * time.Second})
		for index, body := range []string{"first", "later", ""} {
			_, err := sendRequest(client, "POST", server.URL, body)
			if expected := int64(index + 1); err == nil || requestCount.Load() != expected {
				t.Fatalf("body %q: got %v after %d requests, expected an error after %d", body, err, requestCount.Load(), expected)
			}
		}
	})
}

// nginx sends GOAWAY after keepalive_requests, while other streams are in flight.
func TestPostsSurviveGracefulShutdownsOfNginx(t *testing.T) {
	nginx := testserver.Use(t, testserver.Nginx, "keepalive_requests 50;", "return 200 ok;")
	certificate, err := os.ReadFile(nginx.CAFile)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	runForEachWrapper(t, func(t *testing.T, newClient clientFactory) {
		base := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
		defer base.CloseIdleConnections()
		client := newClient(base, bide.Policy{})
		// Until one POST has ended, Base keeps GetBody, which hides a GOAWAY.
		if _, err := sendRequest(client, "POST", "https://"+nginx.TLSAddr, "first"); err != nil {
			t.Fatal(err)
		}
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				for range 100 {
					if _, err := sendRequest(client, "POST", "https://"+nginx.TLSAddr, "pay"); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
	})
}

// A silentConn discards its writes once isSilent is set.
type silentConn struct {
	net.Conn
	isSilent *atomic.Bool
}

func (c silentConn) Write(p []byte) (int, error) {
	if c.isSilent.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestRetryLeavesASilentConnection(t *testing.T) {
	runForEachWrapper(t, func(t *testing.T, newClient clientFactory) {
		t.Parallel()
		var requestCount atomic.Int64
		var isSilent atomic.Bool
		server := newServer(t, true, func(http.ResponseWriter, *http.Request) { requestCount.Add(1) })
		server.StartTLS()
		defer server.CloseClientConnections()
		base := server.Client().Transport.(*http.Transport)
		base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil && !isSilent.Load() {
				conn = silentConn{conn, &isSilent}
			}
			return conn, err
		}
		client := newClient(base, bide.Policy{Timeout: 2 * time.Second})
		for range 3 {
			if _, err := sendRequest(client, "PUT", server.URL, "abc"); err != nil {
				t.Fatal(err)
			}
			isSilent.Store(true)
		}
		if count := requestCount.Load(); count != 3 {
			t.Errorf("got %d requests, expected 3", count)
		}
	})
}

// An abortingWriter breaks its response after remainingBytes of the body.
type abortingWriter struct {
	http.ResponseWriter
	remainingBytes int
}

func (w *abortingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.remainingBytes)])
	if w.remainingBytes -= n; n < len(p) {
		w.ResponseWriter.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func TestDownloadResumes(t *testing.T) {
	content := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for _, useHTTP2 := range []bool{false, true} {
		t.Run(fmt.Sprintf("HTTP2=%t", useHTTP2), func(t *testing.T) {
			server := newServer(t, useHTTP2, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("ETag", `"1"`)
				http.ServeContent(&abortingWriter{w, 100_003}, r, "", time.Time{}, bytes.NewReader(content))
			})
			server.StartTLS()
			runForEachWrapper(t, func(t *testing.T, newClient clientFactory) {
				actual, err := sendRequest(newClient(server.Client().Transport, bide.Policy{}), "GET", server.URL, "")
				if err != nil || !bytes.Equal(actual, content) {
					t.Errorf("got %d bytes and %v, expected the %d bytes of the content", len(actual), err, len(content))
				}
			})
		})
	}
}
