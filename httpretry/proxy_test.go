package httpretry_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/bide/bide/internal/testserver"
)

type faultKind int

const (
	noFault faultKind = iota
	closeFault
	resetFault
	stallFault
)

// A fault ends a connection once it has carried offset bytes in one direction.
type fault struct {
	kind     faultKind
	offset   int64
	isUpload bool
}

// startProxy forwards TCP to target, with the fault that getFault returns for
// each connection, counted from 1. It returns its address.
func startProxy(t *testing.T, target string, getFault func(n int) fault) string {
	var connCount atomic.Int64
	return testserver.Listen(t, "tcp", "127.0.0.1:0", func(client net.Conn) {
		f := getFault(int(connCount.Add(1)))
		backend, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		var wg sync.WaitGroup
		defer wg.Wait()
		defer backend.Close()
		defer client.Close()
		defer context.AfterFunc(t.Context(), func() { backend.Close() })()
		source, destination := backend, client
		if f.isUpload {
			source, destination = client, backend
			_ = client.(*net.TCPConn).SetReadBuffer(32 << 10)
		}
		wg.Go(func() {
			_, _ = io.Copy(source, destination)
			source.Close()
		})
		if f.kind == noFault {
			_, _ = io.Copy(destination, source)
			return
		}
		_, _ = io.CopyN(destination, source, f.offset)
		switch f.kind {
		case resetFault:
			_ = client.(*net.TCPConn).SetLinger(0)
		case stallFault:
			<-t.Context().Done()
		}
	})
}

func newNginxTransport(t *testing.T, nginx *testserver.Server, useHTTP2 bool) *http.Transport {
	certificate, err := os.ReadFile(nginx.CAFile)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: useHTTP2}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// startNginxProxy returns the URL of a proxy to nginx, and a Base that speaks protocol.
func startNginxProxy(t *testing.T, nginx *testserver.Server, protocol string, getFault func(n int) fault) (string, *http.Transport) {
	scheme, target := "https://", nginx.TLSAddr
	if protocol == "http" {
		scheme, target = "http://", nginx.Addr
	}
	return scheme + startProxy(t, target, getFault), newNginxTransport(t, nginx, protocol == "h2")
}
