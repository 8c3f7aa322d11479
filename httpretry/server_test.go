package httpretry_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/httpretry"
	"github.com/bide/bide/internal/testserver"
)

func TestReplaysTheBodyOnOneConnection(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			assertEqual(t, "request body", string(body), "abc")
			if n < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, "answer ", n)
		})
		assertResponse(t, s.client, newRequest(t, "PUT", s.URL, "abc"), 200, "answer 3")
		assertEqual(t, "connections", s.conns.Load(), 1)
	})
}

func TestLastResponseIsIntact(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		large := strings.Repeat("x", 1<<20)
		s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprint(w, n, large)
		})
		assertResponse(t, s.client, newRequest(t, "GET", s.URL, ""), 429, "3"+large)
	})
}

func TestDroppedConnection(t *testing.T) {
	for _, c := range []struct {
		method, key string
		expected    int64
	}{{"POST", "", 1}, {"PATCH", "", 1}, {"POST", "k", 3}, {"PUT", "", 3}, {"GET", "", 3}, {"DELETE", "", 3}} {
		t.Run(c.method+c.key, func(t *testing.T) {
			runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
				s := startServer(t, protocol, p, func(_ int, _ http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					panic(http.ErrAbortHandler)
				})
				req := newRequest(t, c.method, s.URL, "abc")
				req.Header.Set("Idempotency-Key", c.key)
				_ = requireError(t, s.client, req)
				assertEqual(t, "requests", s.requests.Load(), c.expected)
			})
		})
	}
}

func TestPostDroppedOnAReusedConnectionIsNotSentAgain(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, _ *http.Request) {
			if n > 1 {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(http.StatusTooManyRequests)
		})
		_ = requireError(t, s.client, newRequest(t, "POST", s.URL, "abc"))
		assertEqual(t, "requests", s.requests.Load(), 2)
	})
}

func TestUnsentPostIsRetried(t *testing.T) {
	faults := map[string]func(ctx context.Context) (net.Conn, error){
		"refused": func(ctx context.Context) (net.Conn, error) {
			addr, _ := testserver.FreeAddr()
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		},
		"dropped in the handshake": func(context.Context) (net.Conn, error) {
			clientConn, serverConn := net.Pipe()
			return clientConn, serverConn.Close()
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
				if protocol == "http" && name != "refused" {
					return
				}
				s := startServer(t, protocol, p, func(_ int, w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
				var dials atomic.Int64
				s.transport.Base.(*http.Transport).DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
					if dials.Add(1) < 3 {
						return fault(ctx)
					}
					return new(net.Dialer).DialContext(ctx, network, addr)
				}
				assertResponse(t, s.client, newRequest(t, "POST", s.URL, "abc"), 200, "abc")
				assertEqual(t, "requests", s.requests.Load(), 1)
			})
		})
	}
}

// countAttempts returns how many attempts a failing request took.
func countAttempts(t *testing.T, c *http.Client, req *http.Request) int {
	t.Helper()
	resp, err := c.Transport.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
	loopErr, ok := errors.AsType[*bide.Error](err)
	if !ok {
		t.Fatalf("got %v, expected a bide.Error", err)
	}
	return loopErr.Attempts
}

func TestCertificateErrorsAreNotRetried(t *testing.T) {
	for name, mutate := range map[string]func(client, server *tls.Config){
		"unknown authority": func(client, _ *tls.Config) { client.RootCAs = nil },
		"wrong name":        func(client, _ *tls.Config) { client.ServerName = "localhost" },
		"expired":           func(client, _ *tls.Config) { client.Time = func() time.Time { return time.Now().AddDate(500, 0, 0) } },
		"none of ours": func(_, server *tls.Config) {
			server.ClientAuth, server.MaxVersion = tls.RequireAnyClientCert, tls.VersionTLS12
		},
		"version": func(client, server *tls.Config) {
			client.MaxVersion, server.MinVersion = tls.VersionTLS12, tls.VersionTLS13
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := httptest.NewUnstartedServer(http.NotFoundHandler())
			s.Config.ErrorLog = discardLogger
			s.TLS = new(tls.Config)
			mutate(new(tls.Config), s.TLS)
			s.StartTLS()
			defer s.Close()
			base := s.Client().Transport.(*http.Transport)
			mutate(base.TLSClientConfig, new(tls.Config))
			c := &http.Client{Transport: &httpretry.Transport{Base: base, Policy: newPolicy(3)}}
			assertEqual(t, "attempts", countAttempts(t, c, newRequest(t, "GET", s.URL, "")), 1)
		})
	}
}

func TestSchemeMismatch(t *testing.T) {
	s := startServer(t, "http", newPolicy(3), nil)
	err := requireError(t, s.client, newRequest(t, "GET", strings.Replace(s.URL, "http", "https", 1), ""))
	assertEqual(t, "is ErrSchemeMismatch", errors.Is(err, http.ErrSchemeMismatch), true)
	assertEqual(t, "connections", s.conns.Load(), 1)
}

func TestMalformedRequestsAreNotRetried(t *testing.T) {
	for name, mutate := range map[string]func(*http.Request){
		"scheme":       func(r *http.Request) { r.URL.Scheme = "ftp" },
		"no host":      func(r *http.Request) { r.URL.Host = "" },
		"port":         func(r *http.Request) { r.URL.Host = "127.0.0.1:70000" },
		"no URL":       func(r *http.Request) { r.URL = nil },
		"query":        func(r *http.Request) { r.URL.RawQuery, r.Body, r.ContentLength = "a=b\n", nil, 0 },
		"opaque path":  func(r *http.Request) { r.URL.Opaque = "/a\x7f" },
		"no header":    func(r *http.Request) { r.Header = nil },
		"method":       func(r *http.Request) { r.Method = "G T" },
		"header name":  func(r *http.Request) { r.Header["a b"] = []string{"c"} },
		"header value": func(r *http.Request) { r.Header.Set("A", "b\r\nC: d") },
		"trailer":      func(r *http.Request) { r.Trailer = http.Header{"A": {"\n"}} },
		"trailer name": func(r *http.Request) { r.Trailer, r.ContentLength = http.Header{"Content-Length": nil}, -1 },
		"long body":    func(r *http.Request) { r.ContentLength = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
				s := startServer(t, protocol, p, func(_ int, _ http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					<-r.Context().Done()
				})
				// It ends an attempt inside which net/http redials for ever.
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				req := newRequest(t, "PUT", s.URL, "abc").WithContext(ctx)
				mutate(req)
				assertEqual(t, "attempts", countAttempts(t, s.client, req), 1)
				assertEqual(t, "the context's error", ctx.Err(), nil)
			})
		})
	}
}

func TestRefusedTunnel(t *testing.T) {
	for status, expected := range map[int]int{403: 1, 405: 1, 407: 1, 429: 3, 502: 3, 503: 3} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			origin := startServer(t, "tls", newPolicy(3), nil)
			proxy := startServer(t, "http", newPolicy(3), func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
			origin.transport.Base.(*http.Transport).Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
			assertEqual(t, "attempts", countAttempts(t, origin.client, newRequest(t, "POST", origin.URL, "abc")), expected)
			assertEqual(t, "tunnels asked for", proxy.requests.Load(), int64(expected))
		})
	}
}

func TestEachHopOfARedirectIsRetried(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			switch {
			case n%3 != 0:
				w.WriteHeader(http.StatusBadGateway)
			case r.URL.Path == "/":
				http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			default:
				fmt.Fprint(w, r.URL.Path, " ", string(body))
			}
		})
		assertResponse(t, s.client, newRequest(t, "PUT", s.URL, "abc"), 200, "/moved abc")
		assertEqual(t, "connections", s.conns.Load(), 1)
	})
}

func TestUpgradeStaysWritable(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		if protocol == "h2" {
			return
		}
		s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, _ *http.Request) {
			if n == 1 {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			conn, rw, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			received, _ := io.ReadAll(rw)
			_, _ = conn.Write(received)
		})
		s.transport.ShouldRetry = func(httpretry.Attempt) bool { return true }
		req := newRequest(t, "GET", s.URL, "")
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		resp, err := s.client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		fmt.Fprint(resp.Body.(io.Writer), "hello")
		assertEqual(t, "CloseWrite", resp.Body.(interface{ CloseWrite() error }).CloseWrite(), nil)
		echo, _ := io.ReadAll(resp.Body)
		assertEqual(t, "echo", string(echo), "hello")
	})
}

func TestDrainingIsBounded(t *testing.T) {
	silent := func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	for name, body := range map[string]func(http.ResponseWriter, *http.Request){
		"endless": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		},
		"silent":      silent,
		"silent gzip": silent,
	} {
		t.Run(name, func(t *testing.T) {
			runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
				s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, r *http.Request) {
					if n == 1 {
						if name == "silent gzip" {
							w.Header().Set("Content-Encoding", "gzip")
						}
						w.WriteHeader(http.StatusServiceUnavailable)
						body(w, r)
					}
				})
				assertResponse(t, s.client, newRequest(t, "GET", s.URL, ""), 200, "")
			})
		})
	}
}

func TestClientTimeoutIsATimeout(t *testing.T) {
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, func(_ int, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		s.client.Timeout = 50 * time.Millisecond
		err := requireError(t, s.client, newRequest(t, "GET", s.URL, ""))
		assertEqual(t, "Timeout", err.(*url.Error).Timeout(), true) //nolint:errorlint // as callers do
		assertEqual(t, "at most one request", s.requests.Load() <= 1, true)
	})
}

func TestNoSecretInErrorsOrLogs(t *testing.T) {
	s := startServer(t, "http", newPolicy(3), func(n int, w http.ResponseWriter, _ *http.Request) {
		if n > 1 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	var out bytes.Buffer
	s.transport.Policy.OnRetry = bide.LogRetries(slog.New(slog.NewTextHandler(&out, nil)))
	inner := s.Client()
	s.transport.Base = &stubTransport{stub: func(_ int, req *http.Request) (*http.Response, error) { return inner.Do(req) }}
	_, err := s.transport.RoundTrip(newRequest(t, "GET", strings.Replace(s.URL, "//", "//u:SECRET@", 1)+"/SECRET?token=SECRET", ""))
	fmt.Fprintf(&out, "%+v", err)
	if text := out.String(); strings.Contains(text, "SECRET") || strings.Count(text, "retrying") != 2 || !strings.Contains(text, "status 503") {
		t.Error(text)
	}
}

func TestQuotedURLIsRedacted(t *testing.T) {
	echo := testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) { _, _ = io.Copy(c, c) })
	wrapping := &stubTransport{stub: func(_ int, req *http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("signed: %w", &url.Error{Op: "Get", URL: req.URL.String(), Err: bide.Permanent(io.EOF)})
	}}
	for _, path := range []string{"/?token=SECRET", "/hooks/SECRET"} {
		for base, expected := range map[http.RoundTripper]int{new(http.Transport): 2, wrapping: 1} {
			c := &http.Client{Transport: &httpretry.Transport{Base: base, Policy: newPolicy(2)}}
			loopErr, _ := errors.AsType[*bide.Error](requireError(t, c, newRequest(t, "GET", "http://"+echo+path, "")))
			if strings.Contains(loopErr.Error(), "SECRET") || loopErr.Attempts != expected {
				t.Errorf("%s through %T: %v", path, base, loopErr)
			}
		}
	}
}

func TestCloseIdleConnections(t *testing.T) {
	s := startServer(t, "http", newPolicy(1), func(int, http.ResponseWriter, *http.Request) {})
	for range 2 {
		assertResponse(t, s.client, newRequest(t, "GET", s.URL, ""), 200, "")
		s.client.CloseIdleConnections()
	}
	assertEqual(t, "connections", s.conns.Load(), 2)
}

func TestStreamOutlivesTheTimeout(t *testing.T) {
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			p := newPolicy(100)
			p.Timeout = 300 * time.Millisecond
			s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, r *http.Request) {
				if n == 1 {
					<-r.Context().Done()
					return
				}
				w.(http.Flusher).Flush()
				time.Sleep(2 * p.Timeout)
				fmt.Fprintln(w, "late")
			})
			resp, err := s.client.Get(s.URL)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			line, _ := bufio.NewReader(resp.Body).ReadString('\n')
			assertEqual(t, "body", line, "late\n")
		})
	}
}
