// Package wait times "bide wait" beside wait-for-it and wait4x. It needs Linux,
// wait-for-it, nginx, PostgreSQL, MariaDB and Redis. It builds wait4x, which
// takes a minute the first time.
package wait

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/internal/testserver"
)

const (
	waitForIt = "wait-for-it"
	wait4x    = "wait4x"
)

func runCommand(args ...string) time.Duration {
	start := time.Now()
	if err := exec.Command(args[0], args[1:]...).Run(); err != nil {
		panic(fmt.Sprint(args[0], ": ", err))
	}
	return time.Since(start)
}

// Run prints the group's cases. Each tool probes at its default rate.
func Run(t *measure.Table) {
	directory := measure.Must(os.MkdirTemp("", "bide-bench-"))
	defer os.RemoveAll(directory)
	bide := measure.Build(directory, "bide", "..", "./cmd/bide")
	// A separate module keeps its many drivers out of this one.
	measure.Go(directory, "mod", "init", "peer")
	measure.Go(directory, "get", "wait4x.dev/v3@v3.6.0")
	peer := measure.Build(directory, wait4x, directory, "-mod=mod", "wait4x.dev/v3/cmd/wait4x")

	t.Case("Mean lag from a port opening, 0.5 to 3 s in", []measure.Result{
		{Name: measure.Bide, Value: float64(measureMeanLag(bide, "wait")), Unit: measure.Nanoseconds},
		{Name: waitForIt, Value: float64(measureMeanLag(waitForIt)), Unit: measure.Nanoseconds},
	}, measure.Better(5, waitForIt))
	compareReadyTargets(t, bide, peer)
	t.Case("Extra probes of a ready target, while another takes a second", []measure.Result{
		{Name: measure.Bide, Value: countRechecks(bide, directory+"/late"), Unit: measure.Count},
	}, measure.AtMost(1))
}

// compareReadyTargets gives both tools the same string, with a login and without TLS.
func compareReadyTargets(t *measure.Table, bide, peer string) {
	for _, c := range []struct {
		name, subcommand string
		start            func(...string) (*testserver.Server, error)
	}{
		{"HTTP", "http", testserver.Nginx},
		{"PostgreSQL", "postgresql", testserver.Postgres},
		{"MySQL", "mysql", testserver.MariaDB},
		{"Redis", "redis", testserver.Redis},
	} {
		server := measure.Must(c.start())
		target := server.URL
		switch c.subcommand {
		case "http":
			target += "/nginx.conf"
		case "mysql":
			target = fmt.Sprintf("%s:%s@tcp(%s)/mysql?tls=false", testserver.User, testserver.Password, server.Addr)
		}
		t.Case(c.name+" that is ready at once", measure.Sample(51, measure.Nanoseconds,
			measure.Trial{Name: measure.Bide, Run: func() float64 { return float64(runCommand(bide, "wait", target)) }},
			measure.Trial{Name: wait4x, Run: func() float64 { return float64(runCommand(peer, c.subcommand, target)) }},
		), measure.Within(1, wait4x))
		measure.Check(server.Close())
	}
}

func countRechecks(bide, latePath string) float64 {
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requestCount.Add(1) }))
	defer server.Close()
	time.AfterFunc(time.Second, func() { measure.Check(os.WriteFile(latePath, nil, 0o600)) })
	runCommand(bide, "wait", server.URL, "file://"+latePath)
	return float64(requestCount.Load() - 1)
}

// listenSilently accepts connections and sends nothing, as most servers do.
func listenSilently(address string) net.Listener {
	l := measure.Must(net.Listen("tcp", address))
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = conn.Read(make([]byte, 1))
				conn.Close()
			}()
		}
	}()
	return l
}

// measureMeanLag opens ports at evenly spread times. The runs overlap, since they
// mostly sleep, but do not start together.
func measureMeanLag(args ...string) (mean time.Duration) {
	const runs, first, last = 50, 500 * time.Millisecond, 3 * time.Second
	var ports [runs]net.Listener
	for i := range ports {
		ports[i] = measure.Must(net.Listen("tcp", "127.0.0.1:0"))
	}
	var lags [runs]time.Duration
	var wg sync.WaitGroup
	for i, port := range ports {
		port.Close()
		wg.Go(func() {
			exited := make(chan time.Time, 1)
			go func() {
				runCommand(append(slices.Clone(args), port.Addr().String())...)
				exited <- time.Now()
			}()
			time.Sleep(first + (last-first)*time.Duration(2*i+1)/(2*runs))
			defer listenSilently(port.Addr().String()).Close()
			opened := time.Now()
			lags[i] = (<-exited).Sub(opened)
		})
		time.Sleep(60 * time.Millisecond)
	}
	wg.Wait()
	for _, lag := range lags {
		mean += lag / runs
	}
	return mean
}
