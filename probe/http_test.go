package probe_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/probe"
)

func TestNginx(t *testing.T) {
	s := testserver.Use(t, testserver.Nginx,
		`location /ok { return 200 "status: green"; }`,
		`location /down { return 503; }`,
		`location /private { return 401; }`,
		`location /moved { return 301 /ok; }`,
		`location /login { return 302 /echo; }`,
		`location /loop { return 302 /loop; }`,
		`location /away { return 302 http://`+getClosedAddress(t)+`/; }`,
		`location /echo { return 200 "$host $http_x_key $remote_user"; }`)
	pem, err := os.ReadFile(s.CAFile)
	requireNoError(t, err)
	tlsConfig := &tls.Config{RootCAs: x509.NewCertPool()}
	tlsConfig.RootCAs.AppendCertsFromPEM(pem)
	re := regexp.MustCompile

	for _, c := range []struct {
		probe.HTTP
		expected string
	}{
		{probe.HTTP{URL: s.URL + "/ok"}, "ready"},
		{probe.HTTP{URL: strings.Replace(s.URL, "127.0.0.1", "", 1) + "/echo", Body: re("^localhost ")}, "ready"},
		{probe.HTTP{URL: s.URL + "/down"}, "status 503 Service Unavailable"},
		{probe.HTTP{URL: s.URL + "/private"}, "status 401"},
		{probe.HTTP{URL: s.URL + "/private", Status: []int{401}}, "ready"},
		{probe.HTTP{URL: s.URL + "/ok", Status: []int{401}}, "status 200"},
		{probe.HTTP{URL: s.URL + "/moved", Body: re("green")}, "ready"},
		{probe.HTTP{URL: s.URL + "/moved", Status: []int{301}}, "ready"},
		{probe.HTTP{URL: s.URL + "/moved", NoRedirects: true}, "status 301"},
		{probe.HTTP{URL: s.URL + "/loop"}, "more than 10"},
		{probe.HTTP{URL: s.URL + "/away"}, "following redirects"},
		{probe.HTTP{URL: s.URL + "/ok", Body: re("red")}, "does not match"},
		{probe.HTTP{URL: "http://u:p@" + s.Addr + "/echo", Header: http.Header{"host": {"app"}, "X-Key": {"k"}}, Body: re("^app k u$")}, "ready"},
		{probe.HTTP{URL: "http://u:p@" + s.Addr + "/login", Body: re(" u$")}, "ready"},
		{probe.HTTP{URL: "http://localhost/ok", Socket: filepath.Join(s.Dir, "socket")}, "ready"},
		{probe.HTTP{URL: "https://" + s.TLSAddr + "/ok"}, "unknown authority"},
		{probe.HTTP{URL: "https://" + s.TLSAddr + "/ok", TLS: tlsConfig}, "ready"},
		{probe.HTTP{URL: "https://" + s.Addr + "/ok"}, "HTTP response to HTTPS client"},
	} {
		t.Run(c.expected, func(t *testing.T) { assertResult(t, c.Check, c.expected) })
	}
	requireNoError(t, s.Stop())
	assertResult(t, probe.HTTP{URL: s.URL}.Check, "gone: refused")
}

func TestSecretsAreNotForwardedToOtherHosts(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text := fmt.Sprint(r.Host, r.Header); strings.Contains(text, "SECRET") || r.Header.Get("Authorization") != "" {
			t.Errorf("another server got %s", text)
		}
	}))
	defer other.Close()
	first := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); r.Header.Get("X-Key") != "SECRET" || password != "SECRET" {
			t.Errorf("%s got %v", r.URL, r.Header)
		}
		http.Redirect(w, r, map[string]string{"/": "/next?token=SECRET", "/next": other.URL}[r.URL.Path], http.StatusFound)
	}))
	defer first.Close()
	url := strings.Replace(first.URL, "//", "//u:SECRET@", 1) + "/?token=SECRET"
	assertResult(t, probe.HTTP{URL: url, Header: http.Header{"X-Key": {"SECRET"}, "Host": {"SECRET"}}}.Check, "ready")
}

func TestBadRedirectIsNotQuoted(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "http://[x"+r.RequestURI)
		w.WriteHeader(http.StatusFound)
	}))
	defer s.Close()
	err := probe.HTTP{URL: s.URL + "/?token=SECRET"}.Check(t.Context())
	if text := fmt.Sprint(err); strings.Contains(text, "SECRET") || !strings.Contains(text, "Location") {
		t.Error(text)
	}
}

func TestHTTPErrorsContainNoSecret(t *testing.T) {
	for _, c := range []struct {
		probe.HTTP
		permanent bool
	}{
		{probe.HTTP{URL: "http://u:SECRET@" + getClosedAddress(t) + "/?token=SECRET"}, false},
		{probe.HTTP{URL: "http://u:SECRET/x@localhost"}, true},
		{probe.HTTP{URL: "ftp://u:SECRET@localhost"}, true},
		{probe.HTTP{URL: "http://localhost", Header: http.Header{"A": {"SECRET\r\nB: c"}}}, true},
		{probe.HTTP{URL: "http://localhost", Header: http.Header{"Bearer SECRET": {""}}}, true},
	} {
		err := probe.Wait(t.Context(), bide.Policy{TotalTimeout: 50 * time.Millisecond}, c.Check)
		if err == nil || strings.Contains(err.Error(), "SECRET") || errors.Is(err, bide.ErrPermanent) != c.permanent {
			t.Errorf("%s: %v", c.URL, err)
		}
	}
}

func TestResponseCannotBlockAProbe(t *testing.T) {
	for _, head := range []string{
		"", "HTTP/1.1 200 OK\r\nA: ", "HTTP/1.1 200 OK\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n",
	} {
		for _, rest := range []func(net.Conn){testserver.Silent, testserver.Endless} {
			addr := testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) {
				_, _ = c.Read(make([]byte, 1))
				_, _ = io.WriteString(c, head)
				rest(c)
			})
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			h := probe.HTTP{URL: "http://" + addr, Status: []int{101, 200}, Body: regexp.MustCompile("never")}
			if h.Check(ctx) == nil {
				t.Errorf("%q is ready", head)
			}
			cancel()
		}
	}
}

func TestEndlessBodyCanMatch(t *testing.T) {
	addr := testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) {
		_, _ = c.Read(make([]byte, 1))
		_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\n\r\nready")
		testserver.Endless(c)
	})
	assertResult(t, probe.HTTP{URL: "http://" + addr}.Check, "ready")
	assertResult(t, probe.HTTP{URL: "http://" + addr, Body: regexp.MustCompile("ready")}.Check, "ready")
}

func startServer(t *testing.T, status int, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept") != "*/*" {
			http.NotFound(w, r)
			return
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAcceptIsSentAcrossRedirects(t *testing.T) {
	url := startServer(t, http.StatusOK, "")
	redirector := httptest.NewServer(http.RedirectHandler(url, http.StatusFound))
	defer redirector.Close()
	assertResult(t, probe.HTTP{URL: url}.Check, "ready")
	assertResult(t, probe.HTTP{URL: redirector.URL}.Check, "ready")
	assertResult(t, probe.HTTP{URL: url, Header: http.Header{"accept": {"text/html"}}}.Check, "status 404")
}

func TestBodyExcerpt(t *testing.T) {
	for body, expected := range map[string]string{
		"":                                     "",
		"Service Unavailable\n":                "",
		"\x89PNG\x00":                          "",
		"{\n  \"db\": \"down\"\a\u202e\n}\n":   `: { "db": "down" }`,
		"<html><title>A &amp; B</title><p>x":   ": A & B",
		"<html><style>p{}</style><p>warming":   ": warming",
		strings.Repeat("é ", 5000):             ": " + strings.Repeat("é ", 60) + "…",
		`bad TOKEN, SEC\/RET, PASS` + "\aWORD": ": bad ***, ***, ***",
	} {
		url := strings.Replace(startServer(t, http.StatusServiceUnavailable, body), "//", "//u:PASSWORD@", 1) + "?code=SEC%2FRET"
		err := probe.HTTP{URL: url, Header: http.Header{"X-Auth": {"Bearer TOKEN"}}}.Check(t.Context())
		if expected = "status 503 Service Unavailable" + expected; fmt.Sprint(err) != expected {
			t.Errorf("got %q, expected %q", err, expected)
		}
	}
}

func TestStalledErrorBodyDoesNotBlockAProbe(t *testing.T) {
	address := testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) {
		_, _ = c.Read(make([]byte, 1))
		_, _ = io.WriteString(c, "HTTP/1.1 503 x\r\nContent-Length: 9\r\n\r\n")
		testserver.Silent(c)
	})
	if err := (probe.HTTP{URL: "http://" + address}).Check(t.Context()); fmt.Sprint(err) != "status 503 Service Unavailable" {
		t.Error(err)
	}
}

func TestFields(t *testing.T) {
	url := startServer(t, http.StatusOK, `{"status":"UP","checks":[{"ok":true,"lag":0.0}],"a.b":{"c":null},"id":9007199254740993,"v":"1"}`)
	for field, expected := range map[string]string{
		"status=UP": "ready", `.status="UP"`: "ready", "$.checks[0].ok=true": "ready", "checks.0.lag=0": "ready",
		`["a.b"].c=null`: "ready", "id=9007199254740993": "ready", "v=1": "ready",
		"status=up":           `field status is "UP", expected up`,
		"id=9007199254740992": "expected 9007199254740992",
		"checks=x":            `field checks is [{"lag":0.0,"ok":true}]`,
		"checks[1].ok=true":   "field checks[1].ok is missing",
		"status.code=null":    "is missing",
		"checks[*].ok=true":   "bad field path", "a..b=1": "bad field path", "status!=DOWN": "bad field path", "=1": "bad field path",
	} {
		path, value, _ := strings.Cut(field, "=")
		assertResult(t, probe.HTTP{URL: url, Fields: map[string]string{path: value}}.Check, expected)
	}
	fields := map[string]string{"status": "UP"}
	assertResult(t, probe.HTTP{URL: url, Fields: fields, Body: regexp.MustCompile("lag")}.Check, "ready")
	assertResult(t, probe.HTTP{URL: url, Fields: fields, Body: regexp.MustCompile("absent")}.Check, "does not match")
	assertResult(t, probe.HTTP{URL: startServer(t, http.StatusOK, "<html>"), Fields: fields}.Check, "not JSON")
	assertResult(t, probe.HTTP{URL: startServer(t, http.StatusOK, strings.Repeat(" ", 5<<20)), Fields: fields}.Check, "larger than 4 MiB")
}

func TestRejectedRequestsAreDelayed(t *testing.T) {
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	unauthorized := startServer(t, http.StatusUnauthorized, "")
	oldTLS := &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10}
	for _, c := range []struct {
		probe.HTTP
		expectedPause time.Duration
	}{
		{probe.HTTP{URL: untrusted.URL}, 500 * time.Millisecond},
		{probe.HTTP{URL: untrusted.URL, TLS: oldTLS}, 500 * time.Millisecond},
		{probe.HTTP{URL: strings.Replace(unauthorized, "//", "//u:p@", 1)}, 500 * time.Millisecond},
		{probe.HTTP{URL: unauthorized}, time.Millisecond},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		var first bide.Retry
		_ = probe.Wait(ctx, bide.Policy{Backoff: backoff.Constant(time.Millisecond), OnRetry: func(_ context.Context, retry bide.Retry) {
			first = retry
			cancel()
		}}, c.Check)
		if first.Pause != c.expectedPause {
			t.Errorf("%v: got a pause of %v, expected %v", first.Err, first.Pause, c.expectedPause)
		}
	}
}

func TestServerNameStaysWithItsHost(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" && r.TLS.ServerName == "example.com" {
			http.Redirect(w, r, "https://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/next", http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, r.URL.Path+" "+r.TLS.ServerName)
	}))
	defer server.Close()
	tlsConfig := &tls.Config{ServerName: "example.com", InsecureSkipVerify: true}
	assertResult(t, probe.HTTP{URL: server.URL, TLS: tlsConfig, Body: regexp.MustCompile("^/next localhost$")}.Check, "ready")
}
