// Package database checks PostgreSQL, MySQL and Redis through their drivers.
//
// With credentials, a check logs in and makes one request that a server, or a
// proxy in front of it, answers only if it can serve. Without credentials, a
// rejected login shows that the server is up. Errors may quote the server, so
// the caller must redact them.
package database

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/probe"
)

// A Checker checks one server.
type Checker struct {
	Check    probe.Check
	Password string // from any source, for redaction
}

// anonymousUser logs in when there are no credentials. The server's log shows it.
const anonymousUser = "bide-wait"

// maxResponseSize is far more than a login takes, and bounds a driver's buffers.
const maxResponseSize = 1 << 20

// A probeDialer opens the connections of one probe, and closes them when ctx
// ends, whatever the driver does.
type probeDialer struct {
	ctx        context.Context
	hasWritten atomic.Bool
}

func (d *probeDialer) dialConnection(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(d.ctx, func() { conn.Close() })
	return &limitedConn{conn, io.LimitReader(conn, maxResponseSize), d}, nil
}

type limitedConn struct {
	net.Conn
	reader io.Reader
	dialer *probeDialer
}

func (c *limitedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *limitedConn) Write(p []byte) (int, error) {
	c.dialer.hasWritten.Store(true)
	return c.Conn.Write(p)
}

func newCheck(serverName string, runProbe func(context.Context, *probeDialer) error) probe.Check {
	return func(ctx context.Context) (err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer func() {
			// The drivers trust the lengths that they read, and the port may
			// belong to another kind of server.
			if recover() != nil {
				err = fmt.Errorf("the response is not in the %s protocol", serverName)
			}
		}()
		if err = runProbe(ctx, &probeDialer{ctx: ctx}); err != nil && ctx.Err() != nil {
			return context.Cause(ctx) // not the driver's error for a closed connection
		}
		return err
	}
}

// getAddress returns the arguments with which to dial host, or socket if that is not empty.
func getAddress(host dsn.Host, socket, defaultPort string) (network, address string) {
	switch {
	case socket != "":
		return "unix", socket
	case host.IsSocket():
		return "unix", host.Name
	}
	return "tcp", net.JoinHostPort(cmp.Or(host.Name, "localhost"), cmp.Or(host.Port, defaultPort))
}
