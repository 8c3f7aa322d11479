package testserver

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
)

// Listen serves each connection with serve, and then closes it, for as long as
// the test lasts. It returns the address. It is for what real servers do not
// do on demand.
func Listen(t testing.TB, network, address string, serve func(net.Conn)) string {
	t.Helper()
	l, err := net.Listen(network, address)
	skipIfUnsupported(t, err)
	requireServer(t, err)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	t.Cleanup(func() {
		l.Close()
		wg.Wait() // for ever, if a client has leaked its connection
	})
	return l.Addr().String()
}

// skipIfUnsupported skips a test that needs a Unix or UDP socket under Wine 8.
func skipIfUnsupported(t testing.TB, err error) {
	t.Helper()
	const unsupportedOperation, unsupportedFamily = syscall.Errno(10045), syscall.Errno(10047) // Winsock's
	if errors.Is(err, unsupportedOperation) || errors.Is(err, unsupportedFamily) {
		t.Skip(err)
	}
}

// Silent discards input and writes nothing until the client disconnects.
func Silent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// Endless writes one line until the client disconnects.
func Endless(conn net.Conn) {
	text := bytes.Repeat([]byte("x"), 4096)
	for err := error(nil); err == nil; {
		_, err = conn.Write(text)
	}
}

// DNS starts a name server, and returns its address. A name that begins with
// "up." is 127.0.0.1, one with "broken." has no IPv6 address and a server
// failure for its IPv4 address, and no other exists.
func DNS(t testing.TB) string {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	skipIfUnsupported(t, err)
	requireServer(t, err)
	var wg sync.WaitGroup
	wg.Go(func() {
		for query := make([]byte, 512); ; {
			n, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(buildDNSResponse(query[:n]), from)
		}
	})
	t.Cleanup(func() {
		conn.Close()
		wg.Wait()
	})
	return conn.LocalAddr().String()
}

// buildDNSResponse follows RFC 1035, section 4.1.
func buildDNSResponse(query []byte) []byte {
	const header, typeA, serverFailure, noSuchName = 12, 1, 2, 3
	question := query[header : header+bytes.IndexByte(query[header:], 0)+5]
	reply := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, question...)
	switch {
	case bytes.HasPrefix(question, []byte("\x06broken")):
		if question[len(question)-3] == typeA {
			reply[3] |= serverFailure
		}
	case !bytes.HasPrefix(question, []byte("\x02up")):
		reply[3] |= noSuchName
	case question[len(question)-3] == typeA:
		reply[7] = 1
		reply = append(reply, 0xc0, header, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1)
	}
	return reply
}
