package httpretry

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"reflect"
	"sync"
	"time"
)

// net/http closes an HTTP/1.1 connection when its request is cancelled, but keeps
// an HTTP/2 connection in the pool, even if it is dead. This file removes those.

const (
	// connectionCheckTimeout bounds each wait for a check, which then continues
	// in the background.
	connectionCheckTimeout = 100 * time.Millisecond

	// A connection is closed once a write has blocked for Policy.Timeout, within these bounds.
	minBlockedWriteTimeout = time.Second
	maxBlockedWriteTimeout = 5 * time.Second
)

// checkConnection keeps later requests off the exchange's connection if that may
// be dead, and reports whether writes to it block. isUnanswered says that the
// exchange timed out waiting for the server.
func (x *exchange) checkConnection(isUnanswered bool) (isBlocked bool) {
	t := x.tracker.getTransmission()
	if isUnanswered {
		x.call.markPoolStale(t)
	}
	isHTTP2 := t.protocol == http2 || t.protocol == noHeadersWritten && negotiatedHTTP2(t.conn)
	if !isHTTP2 || t.conn == nil || !isUnanswered && !t.isWritingHTTP2() {
		return false
	}
	blockedWriteTimeout := maxBlockedWriteTimeout
	if timeout := x.call.Policy.Timeout; timeout > 0 {
		blockedWriteTimeout = min(max(timeout, minBlockedWriteTimeout), maxBlockedWriteTimeout)
	}
	isBlocked = !waitForClose(probeWrite(t.conn, blockedWriteTimeout), connectionCheckTimeout)

	state := acquireConnectionState(t.conn)
	defer state.releaseState()
	// A response to another request in the second half of the wait shows that
	// the server is slow, and the connection alive.
	if isBlocked || isUnanswered && !state.hasRespondedSince(t.startTime.Add(time.Since(t.startTime)/2)) {
		req := x.newRetirementRequest()
		waitForClose(state.startRetirement(t.startTime, func() { retireConnection(x.call.getBase(), req, t.conn) }), connectionCheckTimeout)
	}
	return isBlocked
}

// markPoolStale records that t got no response on a pooled HTTP/1.1 connection.
// Only an idempotent request skips stale connections: net/http must be free to
// move it to the next one.
func (c *call) markPoolStale(t transmission) {
	if t.protocol == http1 && t.isReused && isIdempotent(c.req) {
		c.staleBefore.Store(&t.startTime)
	}
}

// probeWrite returns a channel that is closed once conn accepts writes. If that
// takes timeout, the peer has stopped reading, and only closing conn frees the
// streams that wait for its write lock.
func probeWrite(conn net.Conn, timeout time.Duration) <-chan struct{} {
	writable := make(chan struct{})
	go func() {
		defer close(writable)
		timer := time.AfterFunc(timeout, func() { closeConnection(conn) })
		defer timer.Stop()
		_, _ = conn.Write(nil) // sends nothing, but waits for a write in progress
	}()
	return writable
}

// newRetirementRequest returns a request that takes an HTTP/2 connection out of
// the pool and is never sent. net/http acts on Close when it assigns a stream,
// and only then finds the request malformed: the trailer under HTTP/2, and the
// length under HTTP/1.1.
func (x *exchange) newRetirementRequest() *http.Request {
	req := x.call.req.Clone(context.WithoutCancel(x.ctx))
	req.Method, req.Close, req.Cancel = http.MethodHead, true, nil //nolint:staticcheck // http.Client sets Cancel
	req.Body, req.ContentLength = nil, unknownLength               // a positive one would make Base read Body
	req.GetBody = func() (io.ReadCloser, error) { return http.NoBody, nil }
	req.Trailer = http.Header{"Content-Length": nil}
	return req
}

// retireConnection makes base open no more streams on conn, and close it when
// its current streams have ended.
func retireConnection(base http.RoundTripper, req *http.Request, conn net.Conn) {
	ctx, cancel := context.WithTimeout(req.Context(), maxBlockedWriteTimeout)
	defer cancel()
	// Base may assume a body that all of its program's requests have, and no
	// caller could recover from a panic in this goroutine.
	defer func() { _ = recover() }()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		if !isSameConnection(conn, info.Conn) {
			cancel()
		}
	}})
	if resp, err := base.RoundTrip(req.WithContext(ctx)); err == nil && resp != nil && resp.Body != nil {
		resp.Body.Close()
	}
}

// A connectionState is what the exchanges on one HTTP/2 connection share. The
// methods that sendTracker calls accept a nil one.
type connectionState struct {
	conn             net.Conn // nil if the state is not in connectionStates
	referenceCount   int
	lastResponseTime time.Time
	retirementTime   time.Time
	retired          chan struct{}
}

// connectionStates holds the state of each connection that has an exchange. It
// is global because Transports share pools, such as http.DefaultTransport's.
var (
	connectionStates = make(map[net.Conn]*connectionState)
	connectionMutex  sync.Mutex // also guards the fields of each state
)

func acquireConnectionState(conn net.Conn) *connectionState {
	if !isSameConnection(conn, conn) { // it cannot be a map key
		return new(connectionState)
	}
	connectionMutex.Lock()
	defer connectionMutex.Unlock()
	state := connectionStates[conn]
	if state == nil {
		state = &connectionState{conn: conn}
		connectionStates[conn] = state
	}
	state.referenceCount++
	return state
}

func (s *connectionState) releaseState() {
	if s == nil {
		return
	}
	connectionMutex.Lock()
	defer connectionMutex.Unlock()
	if s.referenceCount--; s.referenceCount == 0 {
		delete(connectionStates, s.conn)
	}
}

func (s *connectionState) recordResponse() {
	if s == nil {
		return
	}
	now := time.Now()
	connectionMutex.Lock()
	defer connectionMutex.Unlock()
	s.lastResponseTime = now
}

func (s *connectionState) hasRespondedSince(since time.Time) bool {
	connectionMutex.Lock()
	defer connectionMutex.Unlock()
	return s.lastResponseTime.After(since)
}

// startRetirement runs retire, unless that has been done since the connection
// was handed out at usedAt. The channel is closed when retire has returned.
func (s *connectionState) startRetirement(usedAt time.Time, retire func()) <-chan struct{} {
	connectionMutex.Lock()
	defer connectionMutex.Unlock()
	if s.retirementTime.Before(usedAt) {
		retired := make(chan struct{})
		s.retirementTime, s.retired = time.Now(), retired
		go func() {
			defer close(retired)
			retire()
		}()
	}
	return s.retired
}

// isSameConnection is ==, which would panic on a dialer's incomparable type.
func isSameConnection(a, b net.Conn) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

func usesTLS(conn net.Conn) bool {
	_, ok := conn.(*tls.Conn)
	return ok
}

func negotiatedHTTP2(conn net.Conn) bool {
	tlsConn, ok := conn.(*tls.Conn)
	return ok && tlsConn.ConnectionState().NegotiatedProtocol == "h2"
}

// closeConnection closes conn without TLS's closing alert, whose write can block.
func closeConnection(conn net.Conn) {
	if tlsConn, ok := conn.(*tls.Conn); ok {
		conn = tlsConn.NetConn()
	}
	if conn != nil {
		conn.Close()
	}
}
