package httpretry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/httpretry"
)

// startFlakyServer answers twice with status, and then with 200.
func startFlakyServer(status int) *httptest.Server {
	var n atomic.Int64
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if n.Add(1) <= 2 {
			w.Header().Set("X-RateLimit-Remaining", "0")
			w.WriteHeader(status)
		}
	}))
}

func printStatus(resp *http.Response, err error) {
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
}

func Example() {
	server := startFlakyServer(http.StatusServiceUnavailable)
	defer server.Close()

	client := &http.Client{Transport: &httpretry.Transport{}}
	printStatus(client.Get(server.URL))
	// Output: 200 OK
}

func ExampleTransport() {
	server := startFlakyServer(http.StatusBadGateway)
	defer server.Close()

	client := &http.Client{Transport: &httpretry.Transport{
		Policy: bide.Policy{
			Backoff:      backoff.Exponential(50*time.Millisecond, 2).Cap(5 * time.Second).Random(backoff.RandomEqual),
			Timeout:      10 * time.Second,
			TotalTimeout: time.Minute,
			Budget:       new(bide.Budget),
			OnRetry: func(_ context.Context, r bide.Retry) {
				fmt.Println("attempt", r.Attempt, "failed")
			},
		},
	}}
	printStatus(client.Get(server.URL))
	// Output:
	// attempt 1 failed
	// attempt 2 failed
	// 200 OK
}

// Some APIs answer 403 to a client that is over its rate limit.
func ExampleTransport_shouldRetry() {
	server := startFlakyServer(http.StatusForbidden)
	defer server.Close()

	transport := &httpretry.Transport{
		ShouldRetry: func(a httpretry.Attempt) bool {
			limited := a.Err == nil && a.Response.StatusCode == http.StatusForbidden &&
				a.Response.Header.Get("X-RateLimit-Remaining") == "0"
			return a.Retryable || limited
		},
	}
	printStatus((&http.Client{Transport: transport}).Get(server.URL))
	// Output: 200 OK
}

// A file is replayed from its offset at the call, and closed once.
func ExampleTransport_upload() {
	server := startFlakyServer(http.StatusServiceUnavailable)
	defer server.Close()
	client := &http.Client{Transport: &httpretry.Transport{}}

	file, err := os.Open("doc.go")
	if err != nil {
		panic(err)
	}
	req, err := http.NewRequest(http.MethodPut, server.URL, file)
	if err != nil {
		panic(err)
	}
	printStatus(client.Do(req))
	// Output: 200 OK
}

// Any other body is replayed if the request can open it again.
func ExampleTransport_getBody() {
	server := startFlakyServer(http.StatusServiceUnavailable)
	defer server.Close()
	client := &http.Client{Transport: &httpretry.Transport{}}

	open := func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(strings.NewReader("header"), strings.NewReader("rows"))), nil
	}
	body, _ := open()
	req, err := http.NewRequest(http.MethodPut, server.URL, body)
	if err != nil {
		panic(err)
	}
	req.GetBody = open
	printStatus(client.Do(req))
	// Output: 200 OK
}

// This server drops each connection after four bytes of the body.
func ExampleTransport_download() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		recorder := httptest.NewRecorder()
		recorder.Header().Set("ETag", `"v1"`)
		http.ServeContent(recorder, r, "", time.Time{}, strings.NewReader("the whole file"))
		maps.Copy(w.Header(), recorder.Header())
		w.WriteHeader(recorder.Code)
		_, _ = io.CopyN(w, recorder.Body, 4)
	}))
	defer server.Close()

	client := &http.Client{Transport: &httpretry.Transport{
		Policy: bide.Policy{IdleTimeout: 30 * time.Second},
	}}
	resp, err := client.Get(server.URL)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	if _, err := io.Copy(os.Stdout, resp.Body); err != nil {
		panic(err)
	}
	// Output: the whole file
}

// The outer loop retries what the transport cannot, such as a truncated
// document, and does not multiply the transport's attempts.
func ExampleCheckResponse() {
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requestCount.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()
	client := &http.Client{Transport: &httpretry.Transport{Policy: bide.Policy{Backoff: backoff.Immediate()}}}
	ctx, url := context.Background(), server.URL

	var document any
	policy := bide.Policy{RetryIf: func(err error) bool { return !errors.As(err, new(*bide.Error)) }}
	err := bide.Do(ctx, policy, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return bide.Permanent(err)
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if err := httpretry.CheckResponse(resp); err != nil {
			return err
		}
		return json.NewDecoder(resp.Body).Decode(&document)
	})
	if statusErr, ok := errors.AsType[*httpretry.StatusError](err); ok {
		fmt.Println(statusErr.Code, "after", requestCount.Load(), "requests")
	}
	// Output: 503 after 5 requests
}

func ExampleParseRetryAfter() {
	resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: make(http.Header)}
	resp.Header.Set("RateLimit", `"default";r=0;t=30`)
	fmt.Println(httpretry.ParseRetryAfter(resp))
	// Output: 30s true
}
