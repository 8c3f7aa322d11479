package httpretry_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bide/bide/internal/soak"
)

func TestTenThousandFailuresLeakNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("its 20,000 requests take minutes under Wine")
	}
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) {
			p := newPolicy(2)
			p.Timeout = time.Hour
			s := startServer(t, protocol, p, func(_ int, w http.ResponseWriter, _ *http.Request) {
				http.Error(w, "down", http.StatusServiceUnavailable)
			})
			before := runtime.NumGoroutine()
			for range 10_000 {
				assertResponse(t, s.client, newRequest(t, "GET", s.URL, ""), 503, "down\n")
			}
			assertEqual(t, "requests", s.requests.Load(), 20_000)
			// A machine that stalls while a response is drained costs a connection.
			if conns, more := s.conns.Load(), runtime.NumGoroutine()-before; conns > 20 || more > 20 {
				t.Errorf("%d connections and %d more goroutines", conns, more)
			}
		})
	}
}

func TestSoak(t *testing.T) {
	var servers []*server
	for i, protocol := range protocols {
		p := newPolicy(3)
		p.Timeout, p.Abandon = 30*time.Millisecond, i == 1
		servers = append(servers, startServer(t, protocol, p, injectFault))
	}
	soak.Run(t, func() {
		var wg sync.WaitGroup
		for range 12 {
			wg.Go(func() {
				s := servers[rand.N(len(servers))]
				// The context outlives the request, as a server's does.
				ctx := t.Context()
				if rand.N(4) == 0 {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, rand.N(10*time.Millisecond))
					defer cancel()
				}
				req, _ := http.NewRequestWithContext(ctx, []string{"PUT", "POST"}[rand.N(2)], s.URL, strings.NewReader("abc"))
				if resp, err := s.client.Do(req); err == nil {
					resp.Body.Close()
				}
			})
		}
		wg.Wait()
	}, func() {
		for _, s := range servers {
			s.client.CloseIdleConnections()
		}
	})
}

func injectFault(n int, w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	switch n % 7 {
	case 0:
		panic(http.ErrAbortHandler)
	case 1:
		<-r.Context().Done()
	case 2:
		w.WriteHeader(http.StatusBadGateway)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case 3:
		http.Error(w, strings.Repeat("x", 300<<10), http.StatusServiceUnavailable)
	case 4, 5:
		http.Error(w, "slow down", http.StatusTooManyRequests)
	}
}
