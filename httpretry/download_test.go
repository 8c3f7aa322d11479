package httpretry_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/httpretry"
	"github.com/bide/bide/internal/testserver"
)

// generateContent returns hexadecimal text, which nginx can compress.
func generateContent(seed byte, size int) []byte {
	random := make([]byte, size/2)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(random)
	return fmt.Appendf(nil, "%x", random)
}

// publishFile replaces nginx's /file with one that is age old.
func publishFile(t *testing.T, nginx *testserver.Server, content []byte, age time.Duration) {
	path, modified := filepath.Join(nginx.Dir, "new"), time.Now().Add(-age)
	if err := errors.Join(nginx.WriteFile("new", string(content)), os.Chtimes(path, modified, modified), os.Rename(path, filepath.Join(nginx.Dir, "file"))); err != nil {
		t.Error(err)
	}
}

func downloadAll(client *http.Client, req *http.Request) ([]byte, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

func TestDownloadResumesFromNginx(t *testing.T) {
	t.Parallel()
	content := generateContent(1, 600_000)
	for _, settings := range []string{"etag on;", "etag off;"} {
		nginx := testserver.Use(t, testserver.Nginx, settings)
		publishFile(t, nginx, content, time.Hour)
		for name, c := range map[string]struct {
			fault     fault
			rangeText string
			expected  []byte
		}{
			"close":        {fault{kind: closeFault, offset: 50_000}, "", content},
			"reset":        {fault{kind: resetFault, offset: 50_000}, "", content},
			"stall":        {fault{kind: stallFault, offset: 250_000}, "", content},
			"range":        {fault{kind: closeFault, offset: 50_000}, "bytes=1000-400000", content[1000:400001]},
			"suffix range": {fault{kind: closeFault, offset: 50_000}, "bytes=-300000", content[300_000:]},
		} {
			for _, protocol := range protocols {
				t.Run(settings+name+"/"+protocol, func(t *testing.T) {
					url, base := startNginxProxy(t, nginx, protocol, func(int) fault { return c.fault })
					p := newPolicy(20)
					if c.fault.kind == stallFault {
						p.IdleTimeout = 300 * time.Millisecond
					}
					req := newRequest(t, "GET", url+"/file", "")
					if c.rangeText != "" {
						req.Header.Set("Range", c.rangeText)
					}
					actual, err := downloadAll(&http.Client{Transport: &httpretry.Transport{Base: base, Policy: p}}, req)
					if err != nil || !bytes.Equal(actual, c.expected) {
						t.Errorf("got %d bytes and error %v, expected the %d bytes of the file", len(actual), err, len(c.expected))
					}
					assertEqual(t, "the caller's Range", req.Header.Get("Range"), c.rangeText)
				})
			}
		}
	}
}

// Whatever the offsets of the faults, and whenever the file changes, the result
// is one whole version, or a prefix of one and an error.
func TestDownloadNeverJoinsVersions(t *testing.T) {
	t.Parallel()
	versions := [][]byte{generateContent(1, 200_000), generateContent(2, 200_000)}
	for _, settings := range []string{"etag on;", "etag off;", "max_ranges 0;", "gzip on; gzip_types *;"} {
		nginx := testserver.Use(t, testserver.Nginx, settings)
		var completeCount, errorCount int
		for seed := range uint64(30) {
			t.Run(fmt.Sprint(settings, seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				faults := make([]fault, random.IntN(5))
				for i := range faults {
					faults[i] = fault{kind: closeFault + faultKind(random.IntN(2)), offset: random.Int64N(120_000)}
				}
				changeAt := 2 + random.IntN(6)
				publishFile(t, nginx, versions[0], 2*time.Hour)
				url, base := startNginxProxy(t, nginx, protocols[seed%3], func(n int) fault {
					if n == changeAt {
						publishFile(t, nginx, versions[1], time.Hour)
					}
					if n <= len(faults) {
						return faults[n-1]
					}
					return fault{}
				})
				actual, err := downloadAll(&http.Client{Transport: &httpretry.Transport{Base: base, Policy: newPolicy(6)}}, newRequest(t, "GET", url+"/file", ""))
				if err == nil {
					completeCount++
				} else {
					errorCount++
				}
				if !slices.ContainsFunc(versions, func(v []byte) bool { return bytes.Equal(v, actual) || err != nil && bytes.HasPrefix(v, actual) }) {
					t.Errorf("faults %v: %d bytes match no version; error %v", faults, len(actual), err)
				}
				if strings.HasPrefix(settings, "etag") && changeAt > len(faults)+1 && err != nil {
					t.Errorf("faults %v: the file did not change, but: %v", faults, err)
				}
			})
		}
		if completeCount == 0 || errorCount == 0 {
			t.Errorf("%s: %d complete downloads and %d errors, expected both", settings, completeCount, errorCount)
		}
	}
}

// newPartialResponse returns a response whose body ends with err, and with pairs of
// header names and values.
func newPartialResponse(status int, length int64, body string, err error, header ...string) *http.Response {
	resp := newResponse(status, append([]string{"ETag", `"v1"`}, header...)...)
	resp.ContentLength, resp.Body = length, io.NopCloser(io.MultiReader(strings.NewReader(body), iotest.ErrReader(err)))
	return resp
}

func TestResumeValidatesTheResponse(t *testing.T) {
	for name, c := range map[string]struct {
		firstLength   int64
		second        *http.Response
		expectedError string
	}{
		"exact":                 {6, newPartialResponse(206, 3, "def", io.EOF, "Content-Range", "bytes 3-5/6"), ""},
		"unknown first length":  {-1, newPartialResponse(206, 3, "def", io.EOF, "Content-Range", "bytes 3-5/6"), ""},
		"unknown total":         {6, newPartialResponse(206, -1, "def", io.EOF, "Content-Range", "bytes 3-5/*"), ""},
		"no end of stream":      {6, newPartialResponse(206, 3, "def", io.ErrUnexpectedEOF, "Content-Range", "bytes 3-5/6"), ""},
		"no length ever":        {-1, newPartialResponse(206, 3, "def", io.EOF, "Content-Range", "bytes 3-5/*"), "Content-Range"},
		"other start":           {6, newPartialResponse(206, 4, "cdef", io.EOF, "Content-Range", "bytes 2-5/6"), "Content-Range"},
		"other end":             {6, newPartialResponse(206, 2, "de", io.EOF, "Content-Range", "bytes 3-4/6"), "Content-Range"},
		"other total":           {6, newPartialResponse(206, 3, "def", io.EOF, "Content-Range", "bytes 3-5/7"), "Content-Range"},
		"other Content-Length":  {6, newPartialResponse(206, 6, "abcdef", io.EOF, "Content-Range", "bytes 3-5/6"), "Content-Range"},
		"long body":             {6, newPartialResponse(206, -1, "abcdef", io.EOF, "Content-Range", "bytes 3-5/6"), "longer"},
		"no Content-Range":      {6, newPartialResponse(206, 3, "def", io.EOF), "Content-Range"},
		"other ETag":            {6, newPartialResponse(206, 3, "DEF", io.EOF, "Content-Range", "bytes 3-5/6", "ETag", `"v2"`), "ETag changed"},
		"no ETag":               {6, newPartialResponse(206, 3, "DEF", io.EOF, "Content-Range", "bytes 3-5/6", "ETag", ""), "ETag changed"},
		"other encoding":        {6, newPartialResponse(206, 3, "DEF", io.EOF, "Content-Range", "bytes 3-5/6", "Content-Encoding", "br"), "Content-Encoding"},
		"Range ignored":         {6, newPartialResponse(200, 6, "abcdef", io.EOF), "ignored the Range"},
		"redirect":              {6, newResponse(302), "status 302"},
		"expired signature":     {6, newResponse(403), "status 403"},
		"connections that drop": {6, nil, "gave up after 3 attempts"},
	} {
		t.Run(name, func(t *testing.T) {
			client, _ := newStubClient(httpretry.Transport{Policy: newPolicy(3)}, func(n int, req *http.Request) (*http.Response, error) {
				if n == 1 {
					return newPartialResponse(200, c.firstLength, "abc", io.ErrUnexpectedEOF), nil
				}
				assertEqual(t, "Range", req.Header.Get("Range"), "bytes=3-")
				assertEqual(t, "If-Range", req.Header.Get("If-Range"), `"v1"`)
				if c.second == nil {
					return nil, io.EOF
				}
				return c.second, nil
			})
			actual, err := downloadAll(client, newRequest(t, "GET", stubURL, ""))
			if c.expectedError == "" {
				assertEqual(t, "result", fmt.Sprint(string(actual), " ", err), "abcdef <nil>")
			} else if string(actual) != "abc" || err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), c.expectedError) {
				t.Errorf("got %q and error %v, expected \"abc\" and an error with %q", actual, err, c.expectedError)
			}
		})
	}
}

func TestBodiesThatAreNotResumed(t *testing.T) {
	for name, mutate := range map[string]func(*http.Request, *http.Response){
		"POST":          func(req *http.Request, _ *http.Response) { req.Method = "POST" },
		"status 404":    func(_ *http.Request, resp *http.Response) { resp.StatusCode = 404 },
		"multipart":     func(_ *http.Request, resp *http.Response) { resp.StatusCode = 206 },
		"decompressed":  func(_ *http.Request, resp *http.Response) { resp.Uncompressed = true },
		"trailers":      func(_ *http.Request, resp *http.Response) { resp.Trailer = http.Header{"Digest": nil} },
		"no ranges":     func(_ *http.Request, resp *http.Response) { resp.Header.Set("Accept-Ranges", "none") },
		"no validator":  func(_ *http.Request, resp *http.Response) { resp.Header.Del("ETag") },
		"weak ETag":     func(_ *http.Request, resp *http.Response) { resp.Header.Set("ETag", `W/"v1"`) },
		"streamed gzip": func(_ *http.Request, resp *http.Response) { resp.Header.Set("Content-Encoding", "gzip") },
		"recent date": func(_ *http.Request, resp *http.Response) {
			resp.Header = http.Header{"Last-Modified": {"Sat, 01 Jan 2000 00:00:00 GMT"}, "Date": {"Sat, 01 Jan 2000 00:00:59 GMT"}}
		},
	} {
		req, resp := newRequest(t, "GET", stubURL, ""), newPartialResponse(200, -1, "abc", io.ErrUnexpectedEOF)
		mutate(req, resp)
		client, requestCount := newStubClient(httpretry.Transport{}, func(int, *http.Request) (*http.Response, error) { return resp, nil })
		_, err := downloadAll(client, req)
		assertEqual(t, name+": error", err, io.ErrUnexpectedEOF)
		assertEqual(t, name+": requests", requestCount.Load(), 1)
	}
}

// newChunkStub serves size bytes. Request n gets getLength(n) of them, and then
// an error; or, for a negative length, status 503.
func newChunkStub(size int, getLength func(n int) int) stub {
	return func(n int, req *http.Request) (*http.Response, error) {
		var start int
		_, _ = fmt.Sscanf(req.Header.Get("Range"), "bytes=%d-", &start)
		length, err := getLength(n), io.ErrUnexpectedEOF
		if length < 0 {
			return newResponse(503), nil
		}
		if start+length >= size {
			length, err = size-start, io.EOF
		}
		return newPartialResponse(206, int64(size-start), strings.Repeat("x", length), err, "Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, size-1, size)), nil
	}
}

func TestResumeFollowsThePolicy(t *testing.T) {
	const chunk = 20_000
	stopped := make(chan struct{})
	close(stopped)
	errRefused := errors.New("refused by the hook")
	steady := func(int) int { return chunk }
	thenDown := func(n int) int { return cmp.Or(map[int]int{1: chunk}[n], -1) }
	for name, c := range map[string]struct {
		policy           bide.Policy
		getLength        func(n int) int
		expectedRequests int64
		expectedElapsed  time.Duration
		expectedError    string
	}{
		"progress has no pause, limit or cost": {bide.Policy{Budget: new(bide.Budget)}, steady, 50, 0, ""},
		"each outage has its own total timeout": {bide.Policy{TotalTimeout: 2 * time.Second}, func(n int) int { return []int{-1, chunk}[n%2] },
			99, 49 * time.Second, ""},
		"attempt limit":               {bide.Policy{}, thenDown, 5, 3 * time.Second, "max-attempts"},
		"no progress":                 {bide.Policy{}, func(int) int { return 0 }, 5, 4 * time.Second, "max-attempts"},
		"trickle":                     {bide.Policy{}, func(int) int { return 1 }, 33, 0, "32 resumes brought less than 16 KiB"},
		"trickle under a Budget":      {bide.Policy{Budget: new(bide.Budget)}, func(int) int { return 1 }, 9, 0, "budget"},
		"small pieces under a Budget": {bide.Policy{Budget: new(bide.Budget)}, func(int) int { return chunk / 4 }, 200, 0, ""},
		"no retries":                  {newPolicy(1), steady, 1, 0, "max-attempts"},
		"TotalTimeout":                {bide.Policy{TotalTimeout: 9500 * time.Millisecond}, thenDown, 11, 9 * time.Second, "total timeout"},
		"MaxRetryDuration":            {bide.Policy{MaxRetryDuration: 2500 * time.Millisecond}, thenDown, 4, 2 * time.Second, "max retry duration"},
		"Budget":                      {bide.Policy{Budget: new(bide.Budget), TotalTimeout: time.Hour}, thenDown, 6, 4 * time.Second, "budget"},
		"StopRetries":                 {bide.Policy{StopRetries: stopped}, steady, 1, 0, "retries stopped"},
		"RetryIf":                     {bide.Policy{RetryIf: func(error) bool { return false }}, steady, 1, 0, "not retryable"},
		"Abandon":                     {bide.Policy{Abandon: true, Timeout: time.Second}, steady, 50, 0, ""},
		"BeforeAttempt": {bide.Policy{BeforeAttempt: func(ctx context.Context) error { return map[int]error{3: errRefused}[bide.GetAttemptNumber(ctx)] }},
			steady, 2, 0, errRefused.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var retryCount, doneCount int
				p := c.policy.AddHooks(bide.Hooks{
					OnRetry: func(context.Context, bide.Retry) { retryCount++ },
					OnDone:  func(context.Context, bide.Outcome) { doneCount++ },
				})
				if p.Backoff.IsZero() {
					p.Backoff = backoff.Constant(time.Second)
				}
				base := newChunkStub(50*chunk, c.getLength)
				client, requestCount := newStubClient(httpretry.Transport{Policy: p}, func(n int, req *http.Request) (*http.Response, error) {
					assertEqual(t, "attempt number", bide.GetAttemptNumber(req.Context()), n)
					return base(n, req)
				})
				start := time.Now()
				actual, err := downloadAll(client, newRequest(t, "GET", stubURL, ""))
				if (err == nil) != (c.expectedError == "") || !strings.Contains(fmt.Sprint(err), c.expectedError) {
					t.Errorf("got error %v, expected %q", err, c.expectedError)
				}
				assertEqual(t, "is complete", len(actual) == 50*chunk, err == nil)
				assertEqual(t, "requests", requestCount.Load(), c.expectedRequests)
				assertEqual(t, "elapsed", time.Since(start), c.expectedElapsed)
				assertEqual(t, "OnRetry precedes each retry", int64(retryCount) >= c.expectedRequests-1, true)
				assertEqual(t, "OnDone calls", doneCount, 1)
			})
		})
	}
}

func TestResumeIsInterruptible(t *testing.T) {
	for _, byClose := range []bool{true, false} {
		for _, duringPause := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				client, _ := newStubClient(httpretry.Transport{Policy: bide.Policy{Backoff: backoff.Constant(time.Hour)}}, func(n int, req *http.Request) (*http.Response, error) {
					switch {
					case n == 1:
						return newPartialResponse(200, 6, "abc", io.ErrUnexpectedEOF), nil
					case duringPause:
						return newResponse(503), nil
					}
					return waitForCancellation(n, req)
				})
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				resp, _ := client.Do(newRequest(t, "GET", stubURL, "").WithContext(ctx))
				time.AfterFunc(time.Second, map[bool]func(){true: func() { resp.Body.Close() }, false: cancel}[byClose])
				start := time.Now()
				_, err := io.ReadAll(resp.Body)
				assertEqual(t, "matches context.Canceled", errors.Is(err, context.Canceled), true)
				assertEqual(t, "elapsed", time.Since(start), time.Second)
			})
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestIdleTimeoutCountsOnlyTimeInRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newStubClient(httpretry.Transport{Policy: bide.Policy{IdleTimeout: 10 * time.Second}}, func(_ int, req *http.Request) (*http.Response, error) {
			resp, delay := newResponse(200), 6*time.Second
			resp.Body = io.NopCloser(readerFunc(func([]byte) (int, error) {
				select {
				case <-time.After(delay):
					delay += 3 * time.Second
					return 1, nil
				case <-req.Context().Done():
					return 0, req.Context().Err()
				}
			}))
			return resp, nil
		})
		resp, err := client.Do(newRequest(t, "POST", stubURL, "abc"))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		for _, expected := range []error{nil, nil, bide.ErrIdleTimeout, bide.ErrIdleTimeout} {
			time.Sleep(time.Hour)
			_, err := resp.Body.Read(make([]byte, 1))
			assertEqual(t, "error", err, expected)
		}
	})
}

func FuzzContentRange(f *testing.F) {
	for _, text := range []string{"bytes 3-5/6", "bytes 3-5/*", "bytes */6", "bytes 3-9223372036854775807/6", "bytes -3-5/6"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		client, _ := newStubClient(httpretry.Transport{Policy: newPolicy(2)}, func(n int, _ *http.Request) (*http.Response, error) {
			if n == 1 {
				return newPartialResponse(200, 6, "abc", io.ErrUnexpectedEOF), nil
			}
			return newPartialResponse(206, -1, "def", io.EOF, "Content-Range", text), nil
		})
		_, err := downloadAll(client, newRequest(t, "GET", stubURL, ""))
		normalized := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "0", "")
		if err == nil && normalized != "bytes 3-5/6" && normalized != "bytes 3-5/*" {
			t.Errorf("accepted Content-Range %q", text)
		}
	})
}
