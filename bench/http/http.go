// Package http measures the retrying transport against a server on loopback.
package http

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/httpretry"
)

const (
	bare      = "bare client"
	hashicorp = "go-retryablehttp"
	failsafe  = "failsafehttp"

	concurrency = 50
)

// Run measures the group.
func Run(t *measure.Table) {
	measureBrokenDownload(t)
	measureUpload(t)
	measureUnbrokenDownload(t)
	measureSmallRequests(t)
}

// newClient returns the named contender with its default policy and a pool of its own.
func newClient(name string) *http.Client {
	var transport http.RoundTripper = &http.Transport{MaxIdleConnsPerHost: concurrency}
	switch name {
	case measure.Bide:
		transport = &httpretry.Transport{Base: transport}
	case hashicorp:
		client := retryablehttp.NewClient()
		client.HTTPClient, client.Logger = &http.Client{Transport: transport}, nil
		return client.StandardClient()
	case failsafe:
		transport = failsafehttp.NewRoundTripper(transport, failsafehttp.NewRetryPolicyBuilder().Build())
	}
	return &http.Client{Transport: transport}
}

// sendRequest reads the response, and panics unless it is expectedSize bytes with status 200.
func sendRequest(client *http.Client, method, url string, body io.Reader, expectedSize int64) {
	resp := measure.Must(client.Do(measure.Must(http.NewRequest(method, url, body))))
	defer resp.Body.Close()
	if size := measure.Must(io.Copy(io.Discard, resp.Body)); resp.StatusCode != http.StatusOK || size != expectedSize {
		measure.Check(fmt.Errorf("got status %d and %d bytes, expected 200 and %d", resp.StatusCode, size, expectedSize))
	}
}

func measureSmallRequests(t *measure.Table) {
	body := make([]byte, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
	defer server.Close()

	const requestCount = 2000
	var trials []measure.Trial
	for _, name := range []string{measure.Bide, bare, hashicorp, failsafe} {
		client := newClient(name)
		trials = append(trials, measure.Trial{Name: name, Run: func() float64 {
			var startedCount atomic.Int64
			return timeFunction(func() {
				var wg sync.WaitGroup
				for range concurrency {
					wg.Go(func() {
						for startedCount.Add(1) <= requestCount {
							sendRequest(client, http.MethodGet, server.URL, nil, int64(len(body)))
						}
					})
				}
				wg.Wait()
			}) / requestCount
		}})
	}
	t.Case("Small GETs, 50 at once: time per request", measure.Sample(61, measure.Nanoseconds, trials...),
		measure.Within(1.1, bare), measure.Within(1, hashicorp, failsafe))
}
