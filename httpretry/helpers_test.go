package httpretry_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/httpretry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	protocols     = []string{"http", "tls", "h2"}
	discardLogger = log.New(io.Discard, "", 0)
)

func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

func newPolicy(n int) bide.Policy { return bide.Policy{Backoff: backoff.Immediate().MaxAttempts(n)} }

// A server is a real one, with a retrying client that trusts it.
type server struct {
	*httptest.Server
	transport             *httpretry.Transport
	client                *http.Client
	requests, conns, open atomic.Int64
}

// A handler is told which request it has, counted from 1.
type handler func(n int, w http.ResponseWriter, r *http.Request)

func startServer(t *testing.T, protocol string, p bide.Policy, h handler) *server {
	s := new(server)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (r.ProtoMajor == 2) != (protocol == "h2") {
			t.Errorf("a request came by %s, not %s", r.Proto, protocol)
		}
		h(int(s.requests.Add(1)), w, r)
	}))
	s.Config.ErrorLog = discardLogger
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.conns.Add(1)
			s.open.Add(1)
		case http.StateClosed, http.StateHijacked:
			s.open.Add(-1)
		}
	}
	if s.EnableHTTP2 = protocol == "h2"; protocol == "http" {
		s.Start()
	} else {
		s.StartTLS()
	}
	t.Cleanup(s.Close)
	s.transport = &httpretry.Transport{Base: s.Client().Transport, Policy: p}
	s.client = &http.Client{Transport: s.transport}
	return s
}

// runForEachProtocol runs test over each protocol, with and without an attempt timeout.
func runForEachProtocol(t *testing.T, test func(t *testing.T, protocol string, p bide.Policy)) {
	for _, protocol := range protocols {
		for _, timeout := range []time.Duration{0, time.Hour} {
			t.Run(protocol+"/"+timeout.String(), func(t *testing.T) {
				p := newPolicy(3)
				p.Timeout = timeout
				test(t, protocol, p)
			})
		}
	}
}

func newRequest(t testing.TB, method, url, body string) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

// assertResponse makes a request, and checks the status and the whole body.
func assertResponse(t testing.TB, c *http.Client, req *http.Request, status int, body string) {
	t.Helper()
	resp, err := c.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	actual, err := io.ReadAll(resp.Body)
	if resp.StatusCode != status || string(actual) != body || err != nil {
		t.Fatalf("got %d %.40q, %v; expected %d %.40q", resp.StatusCode, actual, err, status, body)
	}
}

// requireError makes a request that must fail.
func requireError(t testing.TB, c *http.Client, req *http.Request) error {
	t.Helper()
	resp, err := c.Do(req)
	if err == nil {
		resp.Body.Close()
		t.Fatalf("got %s, expected an error", resp.Status)
	}
	return err
}

func assertEqual[T comparable](t testing.TB, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: got %v, expected %v", description, actual, expected)
	}
}

// A stub is a Base for tests in virtual time.
type stub func(n int, req *http.Request) (*http.Response, error)

type stubTransport struct {
	stub
	calls atomic.Int64
}

func (s *stubTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	return s.stub(int(s.calls.Add(1)), req)
}

func newStubClient(tr httpretry.Transport, s stub) (*http.Client, *atomic.Int64) {
	base := &stubTransport{stub: s}
	tr.Base = base
	return &http.Client{Transport: &tr}, &base.calls
}

// newResponse makes a response with the body "body" and pairs of header names and values.
func newResponse(status int, header ...string) *http.Response {
	resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: &countingBody{Reader: strings.NewReader("body")}}
	for i := 0; i < len(header); i += 2 {
		resp.Header.Set(header[i], header[i+1])
	}
	return resp
}

type countingBody struct {
	io.Reader
	closeCount atomic.Int64
}

func (b *countingBody) Close() error {
	b.closeCount.Add(1)
	return nil
}

func getCloseCount(resp *http.Response) int64 { return resp.Body.(*countingBody).closeCount.Load() }

// stubURL is the URL of requests that a stub answers.
const stubURL = "http://localhost/"
