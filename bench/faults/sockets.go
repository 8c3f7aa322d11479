package faults

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/bide/bide/bench/measure"
)

// A socket is a server's address, and the net/http transport that dials it. It is
// a Unix socket, because a TCP port could go to another process during a restart.
type socket struct {
	path      string
	protocols http.Protocols
	transport *http.Transport
}

func newSocket(t *trial, usesHTTP2 bool) *socket {
	s := &socket{path: filepath.Join(measure.Must(os.MkdirTemp("", "faults")), "socket")}
	s.protocols.SetHTTP1(!usesHTTP2)
	s.protocols.SetUnencryptedHTTP2(usesHTTP2)
	s.transport = &http.Transport{
		Protocols: &s.protocols, MaxIdleConnsPerHost: 100,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", s.path)
			if err != nil {
				t.requestCount.Add(1)
			}
			return conn, err
		},
	}
	if t.isTuned {
		s.transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: time.Second, PingTimeout: time.Second}
	}
	return s
}

// listen leaves the socket file behind on Close, so that dials are then refused.
func (s *socket) listen() net.Listener {
	measure.Check(os.RemoveAll(s.path))
	listener := measure.Must(net.ListenUnix("unix", &net.UnixAddr{Name: s.path}))
	listener.SetUnlinkOnClose(false)
	return listener
}

func (s *socket) serveHTTP(listener net.Listener, handler http.HandlerFunc) *http.Server {
	server := &http.Server{Handler: handler, Protocols: &s.protocols}
	go server.Serve(listener) //nolint:errcheck // it returns when the server is closed
	return server
}

func (s *socket) closeServer(server io.Closer) {
	s.transport.CloseIdleConnections()
	measure.Check(errors.Join(server.Close(), os.RemoveAll(filepath.Dir(s.path))))
}

func (t *trial) writeResponse(w http.ResponseWriter, req *http.Request) {
	t.recordDelivery(req.Header)
	_, _ = w.Write(t.responseBody)
}

func startRestartingServer(t *trial) (http.RoundTripper, func()) {
	s := newSocket(t, false)
	server := s.serveHTTP(s.listen(), t.writeResponse)
	var restart sync.WaitGroup
	restart.Go(func() {
		time.Sleep(500 * time.Millisecond)
		measure.Check(server.Close())
		time.Sleep(3 * time.Second)
		server = s.serveHTTP(s.listen(), t.writeResponse)
	})
	return s.transport, func() {
		restart.Wait()
		s.closeServer(server)
	}
}

func isReplyLost(d delivery) bool { return d.drawUniform() < 0.1 }

func startReplyLosingServer(t *trial) (http.RoundTripper, func()) {
	s := newSocket(t, false)
	server := s.serveHTTP(s.listen(), func(w http.ResponseWriter, req *http.Request) {
		d := t.recordDelivery(req.Header)
		t.applyWrite(d)
		if isReplyLost(d) {
			panic(http.ErrAbortHandler)
		}
		_, _ = w.Write(t.responseBody)
	})
	return s.transport, func() { s.closeServer(server) }
}

const downloadSize = 32 << 10

func generateDownload() []byte {
	download := make([]byte, downloadSize)
	measure.Must(rand.NewChaCha8([32]byte{}).Read(download))
	return download
}

// A cuttingWriter closes the connection after remaining bytes of the body.
type cuttingWriter struct {
	http.ResponseWriter
	remaining int
}

func (w *cuttingWriter) Write(data []byte) (int, error) {
	if len(data) <= w.remaining {
		w.remaining -= len(data)
		return w.ResponseWriter.Write(data)
	}
	_, _ = w.ResponseWriter.Write(data[:w.remaining])
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}

// startDownloadCuttingServer cuts responses after an exponentially distributed
// number of bytes, with a mean of downloadSize.
func startDownloadCuttingServer(t *trial) (http.RoundTripper, func()) {
	s := newSocket(t, false)
	server := s.serveHTTP(s.listen(), func(w http.ResponseWriter, req *http.Request) {
		byteCount := -math.Log(1-t.recordDelivery(req.Header).drawUniform()) * downloadSize
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(&cuttingWriter{w, int(byteCount)}, req, "", time.Time{}, bytes.NewReader(t.responseBody))
	})
	return s.transport, func() { s.closeServer(server) }
}

// A blackholeListener's connections discard all writes from failsAt on, as behind
// a NAT that has lost their mappings. Connections accepted after that work.
type blackholeListener struct {
	net.Listener
	failsAt time.Time
}

func (l blackholeListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && time.Now().Before(l.failsAt) {
		conn = blackholeConn{conn, l.failsAt}
	}
	return conn, err
}

type blackholeConn struct {
	net.Conn
	failsAt time.Time
}

func (c blackholeConn) Write(data []byte) (int, error) {
	if time.Now().After(c.failsAt) {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func startBlackholeServer(t *trial) (http.RoundTripper, func()) {
	s := newSocket(t, true)
	failsAt := t.startedAt.Add(time.Second + t.arrivalInterval/2) // between two calls
	server := s.serveHTTP(blackholeListener{s.listen(), failsAt}, t.writeResponse)
	return s.transport, func() { s.closeServer(server) }
}

func startStreamResettingServer(t *trial) (http.RoundTripper, func()) {
	s := newSocket(t, true)
	listener := s.listen()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go t.serveResettingConn(conn) //nolint:errcheck // the client closes the connection
		}
	}()
	return s.transport, func() { s.closeServer(listener) }
}

// serveResettingConn applies each request, and answers some with
// RST_STREAM(PROTOCOL_ERROR), which net/http's server cannot be made to send.
func (t *trial) serveResettingConn(conn net.Conn) error {
	defer conn.Close()
	const status200 = 0x88 // entry 8 of HPACK's static table
	framer := http2.NewFramer(conn, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	headers := map[uint32]http.Header{}
	_, err := io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	for err = errors.Join(err, framer.WriteSettings()); err == nil; {
		var frame http2.Frame
		frame, err = framer.ReadFrame()
		switch f := frame.(type) {
		case *http2.SettingsFrame:
			if !f.IsAck() {
				err = framer.WriteSettingsAck()
			}
		case *http2.PingFrame:
			err = framer.WritePing(true, f.Data)
		case *http2.MetaHeadersFrame:
			headers[f.StreamID] = http.Header{}
			for _, field := range f.RegularFields() {
				headers[f.StreamID].Add(field.Name, field.Value)
			}
		case *http2.DataFrame:
			if !f.StreamEnded() {
				continue
			}
			d := t.recordDelivery(headers[f.StreamID])
			t.applyWrite(d)
			if isReplyLost(d) {
				err = framer.WriteRSTStream(f.StreamID, http2.ErrCodeProtocol)
				continue
			}
			err = errors.Join(
				framer.WriteHeaders(http2.HeadersFrameParam{StreamID: f.StreamID, BlockFragment: []byte{status200}, EndHeaders: true}),
				framer.WriteData(f.StreamID, true, t.responseBody))
		}
	}
	return err
}
