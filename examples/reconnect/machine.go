package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/bide/bide/backoff"
	"github.com/bide/bide/statem"
)

const (
	dialing, connected = "dialing", "connected"
	keepaliveInterval  = 2 * time.Second
)

// The events.
type (
	request struct {
		statem.Request[string]
		line string
	}
	received  struct{ line string }
	dropped   struct{ err error }
	keepalive struct{ pingSent bool }
)

// A client is the machine's data. Its server answers each line with a line.
type client struct {
	dial    dialFunc
	conn    net.Conn
	pending []*request // sent and not answered, oldest first
}

type (
	dialFunc func(context.Context) (net.Conn, error)
	turn     = statem.Turn[string, client, any]
)

var spec = statem.Spec[string, client, any]{
	Init:   func(t *turn) statem.Next[string] { return t.Wait(&redial) },
	Handle: handleEvent,
	Enter: func(t *statem.Entry[string, client, any], _ string) statem.Stay {
		if conn := t.Data.conn; t.State() == connected {
			t.SetStateTimeout(keepaliveInterval, keepalive{})
			t.StartStateTask(func(_ context.Context, cast func(any) error) {
				lines := bufio.NewScanner(conn)
				for lines.Scan() && cast(received{lines.Text()}) == nil {
				}
				_ = cast(dropped{cmp.Or(lines.Err(), io.EOF)})
			})
		}
		return t.Keep()
	},
}

var redial = statem.Wait[string, client]{
	Background: statem.Task[client, dialFunc, net.Conn]{
		Copy: func(c *client) dialFunc { return c.dial },
		Run: func(ctx context.Context, dial dialFunc) (net.Conn, error) {
			conn, err := dial(ctx)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() }) // when connected is left
			}
			return conn, err
		},
		Timeout: 2 * time.Second,
		Finish:  func(c *client, conn net.Conn, err error) error { c.conn = conn; return err },
	},
	Backoff:      backoff.Exponential(20*time.Millisecond, 2).Cap(time.Second).Random(backoff.RandomEqual),
	ResumeWithin: time.Second,
	During:       new(dialing),
	Success:      new(connected),
}

func handleEvent(t *turn, event any) statem.Next[string] {
	switch e := event.(type) {
	case *request:
		if t.State() != connected {
			return t.Keep().Postpone()
		}
		t.Data.sendRequest(e)
	case received:
		t.SetStateTimeout(keepaliveInterval, keepalive{})
		if pending := t.Data.pending; len(pending) > 0 {
			pending[0].Reply(e.line)
			t.Data.pending = pending[1:]
		}
	case keepalive:
		if e.pingSent {
			return reconnect(t, errors.New("no reply to a keepalive ping"))
		}
		t.Data.sendRequest(&request{line: "ping"})
		t.SetStateTimeout(keepaliveInterval, keepalive{pingSent: true})
	case dropped:
		return reconnect(t, e.err)
	}
	return t.Keep()
}

// reconnect fails the pending requests, because the server may have acted on them.
func reconnect(t *turn, err error) statem.Next[string] {
	for _, r := range t.Data.pending {
		r.Fail(fmt.Errorf("connection lost: %w", err))
	}
	t.Data.pending = nil
	return t.Wait(&redial)
}

func (c *client) sendRequest(r *request) {
	if strings.Contains(r.line, "\n") {
		r.Fail(errors.New("a request must be one line"))
		return
	}
	c.pending = append(c.pending, r)
	_ = c.conn.SetWriteDeadline(time.Now().Add(time.Second)) // if this fails, so does the write
	if _, err := fmt.Fprintln(c.conn, r.line); err != nil {
		c.conn.Close() // the reader reports it
	}
}
