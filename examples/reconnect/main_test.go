package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/bide/bide/statem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// reply: HELLO
	// without a server: dialing
	// reply: STILL THERE?
	// stopped: <nil>
}

// A pipeServer serves each dial with the next of its handlers, and refuses the
// dial where that is nil. The last handler repeats.
type pipeServer struct {
	handlers  []func(net.Conn)
	dialCount atomic.Int32
}

func (s *pipeServer) dial(context.Context) (net.Conn, error) {
	handle := s.handlers[min(int(s.dialCount.Add(1)), len(s.handlers))-1]
	if handle == nil {
		return nil, errors.New("connection refused")
	}
	clientConn, serverConn := net.Pipe()
	go func() {
		defer serverConn.Close()
		handle(serverConn)
	}()
	return clientConn, nil
}

func echoLines(conn net.Conn)        { _, _ = io.Copy(conn, conn) }
func ignoreLines(conn net.Conn)      { _, _ = io.Copy(io.Discard, conn) }
func dropAfterOneLine(conn net.Conn) { bufio.NewScanner(conn).Scan() }

func TestKeepaliveReplacesOnlyTheSilentConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := pipeServer{handlers: []func(net.Conn){ignoreLines, echoLines}}
		m := must(spec.Start(dialing, client{dial: server.dial}))
		defer m.StopNow(nil)
		time.Sleep(time.Minute)
		if count, state := server.dialCount.Load(), m.GetStatus().State; count != 2 || state != connected {
			t.Errorf("%d dials and state %q, expected 2 and %q", count, state, connected)
		}
	})
}

func TestPendingRequestFailsWithItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := pipeServer{handlers: []func(net.Conn){dropAfterOneLine, echoLines}}
		m := must(spec.Start(dialing, client{dial: server.dial}))
		defer m.StopNow(nil)
		if _, err := statem.Call(t.Context(), m, &request{line: "lost"}); !errors.Is(err, io.EOF) {
			t.Errorf("got %v, expected EOF", err)
		}
		if _, err := statem.Call(t.Context(), m, &request{line: "one\ntwo"}); err == nil {
			t.Error("two lines were sent as one request")
		}
		if reply, err := statem.Call(t.Context(), m, &request{line: "next"}); reply != "next" || err != nil {
			t.Errorf("got %q, %v", reply, err)
		}
	})
}

func TestManualShowsTheRecordedDiagram(t *testing.T) {
	recorder := statem.Recorder[string, client, any]{
		FormatEvent: func(event any) string {
			_, name, _ := strings.Cut(fmt.Sprintf("%T", event), ".")
			return name
		},
	}
	traced := spec
	traced.Trace = recorder.RecordStep

	synctest.Test(t, func(t *testing.T) {
		server := pipeServer{handlers: []func(net.Conn){nil, dropAfterOneLine, ignoreLines, echoLines}}
		dialSlowly := func(ctx context.Context) (net.Conn, error) { time.Sleep(time.Millisecond); return server.dial(ctx) }
		m := must(traced.Start(dialing, client{dial: dialSlowly}))
		defer m.StopNow(nil)
		_, _ = statem.Call(t.Context(), m, &request{line: "lost"})
		time.Sleep(time.Minute)
	})

	var diagram strings.Builder
	if err := recorder.WriteMermaid(&diagram); err != nil {
		t.Fatal(err)
	}
	const page = "../../docs/statem-waits.md"
	if !strings.Contains(string(must(os.ReadFile(page))), "```mermaid\n"+diagram.String()+"```") {
		t.Errorf("%s does not show this diagram:\n%s", page, &diagram)
	}
}
