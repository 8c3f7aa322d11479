package probe

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// On a real socket the result depends on the scheduler, so this uses a pipe
// and virtual time. Each case is one probe of the same socket, in order.
func TestForwarderThatClosesIsNotReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s socket
		for _, c := range []struct {
			roundTrip, closeAfter time.Duration
			expectedReady         bool
		}{
			{0, 40 * time.Millisecond, true},
			{10 * time.Millisecond, 40 * time.Millisecond, false},
			{0, 0, false},
			{0, 290 * time.Millisecond, false},
			{0, 310 * time.Millisecond, true},
		} {
			client, server := net.Pipe()
			timer := time.AfterFunc(c.closeAfter, func() { server.Close() })
			if err := s.observeConnection(t.Context(), client, c.roundTrip); (err == nil) != c.expectedReady {
				t.Errorf("%+v: got %v", c, err)
			}
			timer.Stop()
		}
	})
}

func TestClosedTCPConnectionIsDetected(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	server.Close()
	_, _ = io.Copy(io.Discard, client) // returns once the FIN has arrived
	if new(socket).observeConnection(t.Context(), client, 0) == nil {
		t.Error("a connection that the server closed is ready")
	}
}

func FuzzFieldPath(f *testing.F) {
	for _, path := range []string{"a.b", `$["a.b"][0]`, ".a['b']", "a..b", "["} {
		f.Add(path, `{"a":{"b":[1]}}`)
	}
	f.Fuzz(func(t *testing.T, path, body string) {
		segments, err := parseFieldPath(path)
		if (err == nil) != (len(segments) > 0) {
			t.Fatalf("%q: got %q, %v", path, segments, err)
		}
		if err == nil && checkFields([]byte(body), map[string]string{path: "1"}, nil) == nil && checkFields([]byte(body), map[string]string{path: "2"}, nil) == nil {
			t.Errorf("%q in %q equals both 1 and 2", path, body)
		}
	})
}
