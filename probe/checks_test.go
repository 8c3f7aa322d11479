package probe_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/internal/soak"
	"github.com/bide/bide/internal/testserver"
	"github.com/bide/bide/probe"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// assertResult makes one probe and one for Gone. expected is "ready", "gone: " and part
// of the reason, or part of the reason for a target that is neither.
func assertResult(t *testing.T, c probe.Check, expected string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := c(ctx)
	gone := probe.Gone(func(context.Context) error { return err })(ctx) == nil
	part, expectedGone := strings.CutPrefix(expected, "gone: ")
	if (err == nil) != (expected == "ready") || err != nil && !strings.Contains(err.Error(), part) || gone != expectedGone {
		t.Errorf("got %v, and gone is %v; expected %s", err, gone, expected)
	}
}

func getClosedAddress(t *testing.T) string {
	addr, err := testserver.FreeAddr()
	requireNoError(t, err)
	return addr
}

func TestSockets(t *testing.T) {
	silent := testserver.Listen(t, "tcp", "127.0.0.1:0", testserver.Silent)
	assertResult(t, probe.TCP(silent), "ready")
	assertResult(t, probe.TCP(strings.TrimPrefix(silent, "127.0.0.1")), "ready")
	assertResult(t, probe.TCP(testserver.Listen(t, "tcp", "127.0.0.1:0", func(c net.Conn) { _, _ = io.WriteString(c, "bye") })), "ready")
	assertResult(t, probe.TCP(getClosedAddress(t)), "gone: refused")
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	assertResult(t, probe.Unix(testserver.Listen(t, "unix", path, testserver.Silent)), "ready")
	assertResult(t, probe.Unix(path+".absent"), "gone: no such file")
}

func TestIPv6(t *testing.T) {
	if l, err := net.Listen("tcp", "[::1]:0"); err != nil {
		t.Skip(err)
	} else {
		l.Close()
	}
	assertResult(t, probe.TCP(testserver.Listen(t, "tcp", "[::1]:0", testserver.Silent)), "ready")
}

func TestMalformedAddressFailsAtOnce(t *testing.T) {
	for _, c := range []probe.Check{probe.TCP("localhost"), probe.TCP("127.0.0.1:70000"), probe.HTTP{URL: "http://127.0.0.1:70000"}.Check} {
		if err := probe.Wait(t.Context(), bide.Policy{}, c); !errors.Is(err, bide.ErrPermanent) {
			t.Error(err)
		}
	}
}

func TestFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	assertResult(t, probe.File(path), "gone: ")
	requireNoError(t, os.WriteFile(path, nil, 0o600))
	assertResult(t, probe.File(path), "ready")
	assertResult(t, probe.File(filepath.Join(path, "below")), "gone: ")
}

func TestDNS(t *testing.T) {
	newResolver := func(server string) *net.Resolver {
		return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server)
		}}
	}
	resolver := newResolver(testserver.DNS(t))
	assertResult(t, probe.DNS("up.test.", resolver), "ready")
	assertResult(t, probe.DNS("missing.test.", resolver), "gone: no such host")
	for range 100 { // it depends on which answer comes last
		assertResult(t, probe.DNS("broken.test.", resolver), "misbehaving")
	}
	assertResult(t, probe.DNS("up.test.", newResolver(getClosedAddress(t))), "refused")
	assertResult(t, probe.DNS("localhost", nil), "ready")
}

func TestSoak(t *testing.T) {
	var checks []probe.Check
	for _, serve := range []func(net.Conn){testserver.Silent, testserver.Endless, func(net.Conn) {}} {
		addr := testserver.Listen(t, "tcp", "127.0.0.1:0", serve)
		checks = append(checks, probe.TCP(addr), probe.Gone(probe.TCP(addr)), probe.HTTP{URL: "http://" + addr}.Check, probe.HTTP{URL: "https://" + addr}.Check)
	}
	checks = append(checks, probe.TCP(getClosedAddress(t)), probe.File(filepath.Join(t.TempDir(), "absent")))
	p := bide.Policy{Timeout: 40 * time.Millisecond, TotalTimeout: 100 * time.Millisecond}
	soak.Run(t, func() {
		var wg sync.WaitGroup
		wg.Go(func() { _ = probe.WaitAny(t.Context(), p, checks...) })
		if probe.Wait(t.Context(), p, checks...) == nil {
			t.Error("all were ready")
		}
		wg.Wait()
	}, func() {})
}

func TestRequireStable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := []error{nil, nil, errDown, nil, nil, nil, nil}
		callCount := 0
		check := probe.RequireStable(3, func(context.Context) error {
			callCount++
			return results[callCount-1]
		})
		p := bide.Policy{RetryIf: func(err error) bool { return errors.Is(err, errDown) }}
		if err := probe.Wait(t.Context(), p, check); err != nil || callCount != 6 {
			t.Errorf("got %v after %d calls, expected success after 6", err, callCount)
		}
		requireNoError(t, check(t.Context()))
	})
}
