package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bide/bide"
	"github.com/bide/bide/internal/redact"
)

// HTTP describes a GET. Its Check method is a [Check]:
//
//	probe.HTTP{URL: "http://localhost:8080/healthz"}.Check
//
// Each probe makes a new connection, through the proxy that the environment
// names unless the host is this machine. Its errors show neither the URL's
// password and query nor a header's value. The error for an unexpected status
// has an excerpt of the body. A 401 to credentials is marked by [MarkRejected].
type HTTP struct {
	URL string

	// Status lists the statuses that mean ready. Empty stands for any 2xx. A
	// redirect whose status is listed is not followed.
	Status []int

	// Body, if set, must match within the first 4 MiB of the response's body.
	Body *regexp.Regexp

	// Fields maps paths in a JSON body, such as "components.db.status",
	// "checks[0].ok" or `["a.b"]`, to their required values. A value matches an
	// equal string, or the number, boolean, null or quoted string that it spells.
	// The body may be up to 4 MiB long.
	Fields map[string]string

	// Header is sent to the URL's own scheme, host and port, and not to any
	// other that it redirects to. It may contain Host. Accept defaults to */*.
	Header http.Header

	// NoRedirects treats a redirect as the final response. Otherwise up to 10 are followed.
	NoRedirects bool

	// TLS, if set, configures https, as for a private certificate authority or a
	// client certificate. Its ServerName and client certificate apply only to the
	// URL's own host.
	TLS *tls.Config

	// Socket, if set, is the path of a Unix socket to connect to in place of
	// the URL's host.
	Socket string
}

const (
	maxBodySize  = 4 << 20
	maxRedirects = 10
)

// Err validates h. Check returns the same error, marked [bide.Permanent].
func (h HTTP) Err() error {
	// The parser's own errors quote the URL, with its secrets.
	if u, err := url.Parse(h.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errors.New("bad URL: expected http://host/path or https://host/path")
	}
	for name, values := range h.Header {
		if name == "" || strings.ContainsFunc(name, isNonTokenRune) {
			return errors.New("bad header: a name must be one token of letters, digits and punctuation such as -")
		}
		if strings.ContainsFunc(strings.Join(values, ""), func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return fmt.Errorf("bad header %s: its value contains a line break or another control character", name)
		}
	}
	for path := range h.Fields {
		if _, err := parseFieldPath(path); err != nil {
			return err
		}
	}
	return nil
}

// isNonTokenRune follows RFC 9110, section 5.6.2.
func isNonTokenRune(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

// Check makes one request.
func (h HTTP) Check(ctx context.Context) error {
	if err := h.Err(); err != nil {
		return bide.Permanent(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, h.URL, nil)
	if err != nil {
		return err
	}
	if req.URL.Hostname() == "" { // servers refuse a Host of ":8080"
		req.URL.Host = "localhost" + req.URL.Host
		req.Host = req.URL.Host
	}
	setHeader(req, h.Header)
	transport := h.newTransport(req.URL.Hostname())
	defer transport.closeIdleConnections() // also ends a dial that the request has abandoned
	wasRedirected := false
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		wasRedirected = true
		return h.checkRedirect(next, via)
	}}
	resp, err := client.Do(req)
	if err != nil {
		return sanitizeClientError(err, req.URL, wasRedirected)
	}
	defer resp.Body.Close()
	return h.checkResponse(ctx, resp, req.URL)
}

func setHeader(req *http.Request, header http.Header) {
	req.Header = http.Header{}
	for name, values := range header {
		for _, value := range values {
			req.Header.Add(name, value)
		}
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	if req.Header.Values("Accept") == nil { // some development servers answer 404 without it
		req.Header.Set("Accept", "*/*")
	}
}

// A hostTransport keeps the TLS identity of one host from the others that it redirects to.
type hostTransport struct {
	hostname      string
	own, external *http.Transport
}

func (t hostTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if strings.EqualFold(req.URL.Hostname(), t.hostname) {
		return t.own.RoundTrip(req)
	}
	return t.external.RoundTrip(req)
}

func (t hostTransport) closeIdleConnections() {
	t.own.CloseIdleConnections()
	t.external.CloseIdleConnections()
}

func (h HTTP) newTransport(hostname string) hostTransport {
	externalTLS := h.TLS.Clone()
	if externalTLS != nil {
		externalTLS.ServerName, externalTLS.Certificates, externalTLS.GetClientCertificate = "", nil, nil
	}
	return hostTransport{hostname, h.newBaseTransport(h.TLS.Clone()), h.newBaseTransport(externalTLS)}
}

func (h HTTP) newBaseTransport(tlsConfig *tls.Config) *http.Transport {
	t := &http.Transport{
		Proxy:                  selectProxy,
		TLSClientConfig:        tlsConfig,
		ForceAttemptHTTP2:      true,
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: 1 << 20,
	}
	if h.Socket != "" {
		t.Proxy = nil
		t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", h.Socket)
		}
	}
	return t
}

// selectProxy exempts more local addresses than http.ProxyFromEnvironment does.
func selectProxy(req *http.Request) (*url.URL, error) {
	host := strings.TrimSuffix(strings.ToLower(req.URL.Hostname()), ".")
	if ip, _ := netip.ParseAddr(host); ip.IsUnspecified() || strings.HasSuffix("."+host, ".localhost") {
		return nil, nil
	}
	return http.ProxyFromEnvironment(req)
}

func (h HTTP) checkRedirect(next *http.Request, via []*http.Request) error {
	if h.NoRedirects || slices.Contains(h.Status, next.Response.StatusCode) {
		return http.ErrUseLastResponse
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	// The client would forward every header that it does not know to be a
	// secret, and the query in Referer.
	first := via[0].URL
	if next.URL.Scheme != first.Scheme || !strings.EqualFold(next.URL.Host, first.Host) {
		setHeader(next, nil)
		return nil
	}
	setHeader(next, h.Header)
	next.URL.User = cmp.Or(next.URL.User, first.User) // an absolute Location omits the credentials
	return nil
}

// sanitizeClientError removes u from err. It does not wrap an error about a
// proxy or a redirect's destination, so that Gone cannot mistake it for the target's.
func sanitizeClientError(err error, u *url.URL, wasRedirected bool) error {
	err = redact.SanitizeRequestError(err, u)
	if opErr, ok := errors.AsType[*net.OpError](err); ok && opErr.Op == "proxyconnect" {
		return errors.New("proxy: " + opErr.Err.Error())
	}
	// This error has no type, and quotes a URL that often repeats the query.
	if strings.HasPrefix(err.Error(), "failed to parse Location header") {
		return errors.New("a redirect's Location is not a URL")
	}
	if !wasRedirected {
		return classifyDialError(err)
	}
	redirectErr := errors.New("following redirects: " + err.Error())
	if isRejection(err) {
		return MarkRejected(redirectErr)
	}
	return redirectErr
}
