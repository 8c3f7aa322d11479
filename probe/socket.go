package probe

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/bide/bide"
)

// TCP checks that address, a "host:port", accepts a connection and does not
// close it at once without sending data, as a container's port forwarder does while
// nothing listens behind it. An empty host is localhost. Nothing is sent.
//
// A silent server is observed for 30ms and two round trips, or for 300ms once
// it has closed a connection. Behind a slower forwarder, such as a tunnel to
// another continent, only a check that speaks the server's protocol can tell.
func TCP(address string) Check {
	if host, port, err := net.SplitHostPort(address); err == nil && host == "" {
		address = net.JoinHostPort("localhost", port) // or only IPv4 would be tried
	}
	return (&socket{network: "tcp", address: address}).checkConnection
}

// Unix is [TCP] for the Unix socket at path.
func Unix(path string) Check { return (&socket{network: "unix", address: path}).checkConnection }

const (
	baseReadTimeout     = 30 * time.Millisecond
	extendedReadTimeout = 300 * time.Millisecond
)

type socket struct {
	network, address string
	hasClosedBefore  atomic.Bool
}

func (s *socket) checkConnection(ctx context.Context) error {
	// Timed from the last address tried, so that no look-up counts as a round trip.
	var dialStart atomic.Pointer[time.Time]
	dialer := net.Dialer{KeepAlive: -1, Control: func(string, string, syscall.RawConn) error {
		dialStart.Store(new(time.Now()))
		return nil
	}}
	conn, err := dialer.DialContext(ctx, s.network, s.address)
	if err != nil {
		return classifyDialError(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return s.observeConnection(ctx, conn, time.Since(*dialStart.Load()))
}

// observeConnection returns an error if the peer closes conn without sending data.
func (s *socket) observeConnection(ctx context.Context, conn net.Conn, roundTrip time.Duration) error {
	// A lost packet makes connecting take a second, which is not a round-trip time.
	readTimeout := min(baseReadTimeout+2*roundTrip, extendedReadTimeout)
	if s.hasClosedBefore.Load() {
		remaining := time.Hour
		if deadline, ok := ctx.Deadline(); ok {
			remaining = time.Until(deadline) // the last probe has less time
		}
		readTimeout = max(readTimeout, min(extendedReadTimeout, remaining/4*3))
	}
	if isConnectionOpen(conn, readTimeout) {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.hasClosedBefore.Store(true)
	return &net.OpError{Op: "read", Net: s.network, Addr: conn.RemoteAddr(), Err: errors.New("connection closed by the server right after accept")}
}

// isConnectionOpen reports whether the peer sends data, or keeps conn open for readTimeout.
func isConnectionOpen(conn net.Conn, readTimeout time.Duration) bool {
	// A read that wakes up late reports its deadline without polling the socket,
	// so on a busy machine only a second read sees the EOF.
	for _, timeout := range []time.Duration{readTimeout, time.Millisecond} {
		if conn.SetReadDeadline(time.Now().Add(timeout)) != nil {
			return false
		}
		if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n > 0
		}
	}
	return true
}

// classifyDialError makes the error for a malformed address permanent.
func classifyDialError(err error) error {
	if _, isMalformed := errors.AsType[*net.AddrError](err); isMalformed {
		return bide.Permanent(err)
	}
	return err
}
