package bide_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/httpretry"
	"github.com/bide/bide/internal/testserver"
)

func TestThrottleFindsLimitOfNginx(t *testing.T) {
	const limit, callerCount, callCount = 100, 20, 1000
	server := testserver.Use(t, testserver.Nginx)
	config, err := os.ReadFile(filepath.Join(server.Dir, "nginx.conf"))
	if err != nil {
		t.Fatal(err)
	}
	const limitDirectives = `http {
		limit_req_zone $server_port zone=all:1m rate=100r/s;
		limit_req zone=all burst=20 nodelay;
		limit_req_status 429;`
	for name, text := range map[string]string{"nginx.conf": strings.Replace(string(config), "http {", limitDirectives, 1), "index.html": "ok"} {
		if err := server.WriteFile(name, text); err != nil {
			t.Fatal(err)
		}
	}
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}

	var rejectionCount atomic.Int64
	client := &http.Client{Transport: &httpretry.Transport{
		Base: &http.Transport{MaxIdleConnsPerHost: callerCount},
		Policy: bide.Policy{
			Throttle: new(bide.Throttle),
			OnRetry:  func(context.Context, bide.Retry) { rejectionCount.Add(1) },
		},
	}}
	defer client.CloseIdleConnections()
	start := time.Now()
	var startedCount atomic.Int64
	var callers sync.WaitGroup
	for range callerCount {
		callers.Go(func() {
			for startedCount.Add(1) <= callCount {
				resp, err := client.Get(server.URL + "/index.html")
				if err != nil {
					t.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
				if resp.StatusCode != http.StatusOK {
					t.Errorf("a call ended with %s", resp.Status)
				}
			}
		})
	}
	callers.Wait()
	t.Logf("%d rejections, %.2f× the minimum time", rejectionCount.Load(), time.Since(start).Seconds()*limit/callCount)
	if count := rejectionCount.Load(); count == 0 || count > callerCount+callCount/20 {
		t.Errorf("%d rejections, expected from 1 to %d", count, callerCount+callCount/20)
	}
}
