package httpretry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bide/bide"
)

// A sendTracker follows one attempt through httptrace, which also works below a
// Base that wraps the real transport. It proves that a request was not
// processed, and limits the resends that net/http makes without telling:
//
//	Protocol  net/http resends after                         Processed?
//	HTTP/1.1  a reused connection took no byte               no
//	HTTP/1.1  a reused connection closed without a response  perhaps (only GET, HEAD, OPTIONS, TRACE, or with an idempotency key)
//	HTTP/2    the connection could not take another stream   no
//	HTTP/2    REFUSED_STREAM                                 no
//	HTTP/2    GOAWAY with a lower last stream ID             no
//	HTTP/2    PROTOCOL_ERROR, which retires the connection   perhaps
//
// Each resend calls GotConn before it writes, and is stopped there.
type sendTracker struct {
	exchange     *exchange
	trace        httptrace.ClientTrace
	body         *trackedBody // nil if the body is not wrapped
	cannotRewind bool         // the request has a body and no GetBody

	mu             sync.Mutex
	current        transmission
	connState      *connectionState // of current.conn, over HTTP/2
	getConnTime    time.Time        // when a connection was last requested
	isFinished     bool             // Base has returned
	mayBeProcessed bool             // true of a transmission before the current one
	usedHTTP2      bool
	resendCount    int
	interimCount   int
	stopErr        error // why a resend was stopped
	malformedErr   error // what net/http found wrong while writing
}

// A transmission is one use of a connection within an attempt.
type transmission struct {
	conn      net.Conn
	startTime time.Time
	protocol  protocol

	isReused, isSkipped, awaitedContinue, wroteRequest, writeFailed, isAnswered bool
}

type protocol uint8

const (
	noHeadersWritten protocol = iota
	http1
	http2
)

func (t transmission) isWritingHTTP2() bool { return t.protocol == http2 && !t.wroteRequest }

const (
	// maxResends lets an attempt survive one stale connection without a pause.
	maxResends = 1

	// maxInterimResponses replaces the limit that net/http lifts for a trace. It
	// allows a 102 each second for a day.
	maxInterimResponses = 100_000
)

var errNoResponse = errors.New("the server closed the connection or reset the stream without a response")

// An unsentError is the error of an attempt that the server provably did not process.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// startTracking returns the context for x's request.
func (t *sendTracker) startTracking(x *exchange) context.Context {
	t.exchange = x
	t.trace = httptrace.ClientTrace{
		GetConn:              func(string) { t.updateState(func() { t.getConnTime = time.Now() }) },
		GotConn:              t.handleConnection,
		WroteHeaderField:     t.handleHeaderField,
		WroteRequest:         t.handleRequestWritten,
		Got1xxResponse:       t.handleInterimResponse,
		GotFirstResponseByte: func() { t.updateState(func() { t.current.isAnswered = true }) },
	}
	if !isIdempotent(x.call.req) {
		t.trace.Wait100Continue = func() { t.updateState(func() { t.current.awaitedContinue = true }) }
	}
	return httptrace.WithClientTrace(x.ctx, &t.trace)
}

func (t *sendTracker) updateState(update func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update()
}

func (t *sendTracker) handleConnection(info httptrace.GotConnInfo) {
	bide.RecordHeartbeat(t.exchange.ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isFinished {
		return
	}
	previous, next := t.current, transmission{conn: info.Conn, startTime: time.Now(), isReused: info.Reused}
	if t.stopErr == nil {
		t.stopErr = t.checkResend(previous, next)
	}
	t.connState.releaseState()
	t.current, t.connState = next, nil

	// HTTP/2 checks the context before it writes. HTTP/1.1 does not, but moves on
	// to the next connection if this one is closed.
	isMultiplexed := negotiatedHTTP2(info.Conn) || previous.protocol == http2 && !usesTLS(info.Conn)
	if t.stopErr != nil {
		t.exchange.cancel(t.stopErr)
	}
	if !isMultiplexed && (t.stopErr != nil || t.isStale(info)) {
		t.current.isSkipped = true
		closeConnection(info.Conn)
	}
}

// isStale reports whether a connection has been idle since another one failed.
// Without this, a pool of dead connections would use up the attempts. IdleTime
// was measured after getConnTime, so a scheduling delay cannot hide a stale one.
func (t *sendTracker) isStale(info httptrace.GotConnInfo) bool {
	staleBefore := t.exchange.call.staleBefore.Load()
	return staleBefore != nil && info.WasIdle && info.IdleTime >= t.getConnTime.Sub(*staleBefore)
}

// checkResend returns an error if the request must not be sent again after previous.
func (t *sendTracker) checkResend(previous, next transmission) error {
	c := t.exchange.call
	switch {
	case previous.isAnswered: // Base makes another request, as after a 401
		t.mayBeProcessed = true
		return nil
	case previous.conn == nil || previous.isSkipped:
		return nil
	case t.malformedErr != nil:
		return t.malformedErr
	case previous.protocol == noHeadersWritten:
		if t.cannotRewind && t.body != nil && t.body.isClosed.Load() {
			return unsentError{errors.New("the connection could not take another request")}
		}
		return nil
	}
	if t.resendCount++; isIdempotent(c.req) {
		if t.mayBeProcessed = true; t.resendCount > maxResends {
			return errNoResponse
		}
		c.markPoolStale(previous)
		return nil
	}
	switch {
	case previous.protocol == http1 && !hasIdempotencyHeader(c.req): // net/http also accepts a blank key
		t.mayBeProcessed = true // net/http wrote nothing, but the resend may be Base's own
		return nil
	case previous.protocol == http2 && isSameConnection(previous.conn, next.conn): // REFUSED_STREAM
		if t.resendCount > maxResends {
			return unsentError{errors.New("the server refused the stream")}
		}
		return nil
	}
	// GOAWAY and PROTOCOL_ERROR look alike from here.
	t.mayBeProcessed = true
	return errNoResponse
}

// handleHeaderField detects the protocol, which ALPN does not give without TLS.
func (t *sendTracker) handleHeaderField(name string, _ []string) {
	if name != "Host" && name != ":authority" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if name == "Host" {
		t.current.protocol = http1
		return
	}
	if t.current.protocol = http2; t.isFinished {
		return
	}
	if t.stopErr != nil { // Base did not pass the cancellation on, and the headers are not yet written
		closeConnection(t.current.conn)
	}
	if t.usedHTTP2 = true; t.connState == nil {
		t.connState = acquireConnectionState(t.current.conn)
	}
}

func (t *sendTracker) handleRequestWritten(info httptrace.WroteRequestInfo) {
	bide.RecordHeartbeat(t.exchange.ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current.wroteRequest, t.current.writeFailed = true, info.Err != nil
	if info.Err != nil && containsAny(info.Err.Error(), malformedRequestSubstrings) {
		t.malformedErr = info.Err
	}
}

func (t *sendTracker) handleInterimResponse(int, textproto.MIMEHeader) error {
	bide.RecordHeartbeat(t.exchange.ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current.protocol == http2 { // a reset after a 1xx still causes a resend
		t.current.isAnswered, t.mayBeProcessed = false, true
	}
	if t.interimCount++; t.interimCount > maxInterimResponses {
		return fmt.Errorf("the server sent more than %d 1xx responses", maxInterimResponses)
	}
	return nil
}

// recordResponse is called when Base has returned a response.
func (t *sendTracker) recordResponse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isFinished = true
	t.connState.recordResponse()
}

// classifyError is called when Base has returned err. It returns the attempt's
// error, which is an unsentError if the request was provably not processed.
func (t *sendTracker) classifyError(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isFinished = true
	switch {
	case t.malformedErr != nil: // net/http closes the connection, and may report only that
		return t.malformedErr
	case t.stopErr != nil && t.mayBeProcessed:
		return errNoResponse
	case t.stopErr != nil:
		return t.stopErr
	case !t.mayBeProcessed && !t.current.isAnswered && t.wasUnsent(err):
		return unsentError{err}
	}
	return err
}

// wasUnsent reports whether the current transmission, which failed with err, was
// not processed. A timeout or an EOF alone cannot show that: it looks the same
// during a TLS handshake as after the request was sent.
func (t *sendTracker) wasUnsent(err error) bool {
	current := t.current
	if current.conn == nil { // a Base that does not trace may have sent anything, unless it could not dial
		opErr, ok := errors.AsType[*net.OpError](err)
		return !t.getConnTime.IsZero() || ok && opErr.Op == "dial"
	}
	// HTTP/1.1 flushes the headers before it reads a wrapped body. With GetBody,
	// another body than t.body may have been sent.
	hasUnreadBody := t.cannotRewind && t.body != nil && !t.body.wasRead.Load()
	if current.protocol == http1 && current.writeFailed && !current.awaitedContinue && hasUnreadBody {
		return true
	}
	return containsAny(err.Error(), unsentErrorSubstrings)
}

func (t *sendTracker) getTransmission() transmission {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.current
}

func (t *sendTracker) hasUsedHTTP2() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.usedHTTP2
}

func (t *sendTracker) wasResent() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.resendCount > 0
}

func (t *sendTracker) stopTracking() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.connState.releaseState()
	t.connState, t.isFinished = nil, true
}

func containsAny(text string, substrings []string) bool {
	return slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(text, substring) })
}

// unsentErrorSubstrings identifies the untyped errors with which net/http
// reports a request that was not processed.
var unsentErrorSubstrings = []string{
	"http: server closed idle connection", // before the request was assigned to it
	"readLoopPeekFailLocked",
	"http2: client conn not usable",
	"http2: client conn could not be established",
	"net/http: cannot rewind body after connection loss", // follows "not usable"
	"; REFUSED_STREAM",
	"http2: Transport received Server's graceful shutdown GOAWAY",
	"http2: Transport received GOAWAY from server ErrCode:", // with a last stream ID of 0
}
