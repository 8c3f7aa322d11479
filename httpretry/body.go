package httpretry

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/bide/bide"
)

// deliverResponse returns the response for the caller, whose use of the body
// then ends the exchange.
func (x *exchange) deliverResponse() *http.Response {
	resp := x.resp
	x.body = resp.Body
	switch conn, isWritable := resp.Body.(io.ReadWriteCloser); {
	case isWritable:
		resp.Body = &upgradedBody{conn, x}
	case resp.Body == nil || resp.Body == http.NoBody:
		x.releaseResources()
	case x.hasEmptyHTTP2Body():
		_ = x.closeBody()
		resp.Body = http.NoBody
	default:
		resp.Body = &responseBody{exchange: x, download: newDownload(x)}
	}
	return resp
}

// hasEmptyHTTP2Body detects HTTP/2's equivalent of http.NoBody, which callers
// often do not close.
func (x *exchange) hasEmptyHTTP2Body() bool {
	if x.resp.ContentLength != 0 && x.call.req.Method != http.MethodHead || len(x.resp.Trailer) > 0 {
		return false
	}
	t := x.tracker.getTransmission()
	return t.protocol == http2 && (t.wroteRequest || x.call.upload == nil) && x.resp.ProtoMajor == 2
}

// A responseBody applies the idle timeout, and resumes a download that breaks.
// As in net/http, Close may interrupt Read.
type responseBody struct {
	download  *download // nil if the body cannot be resumed
	idleTimer *time.Timer
	readErr   error // the last Read's, which may not have been returned yet
	isFinal   bool  // readErr will not be resumed from

	mu           sync.Mutex
	exchange     *exchange // Read alone changes it; nil while there is none
	cancelResume context.CancelFunc
	isClosed     bool
}

func (b *responseBody) Read(p []byte) (int, error) {
	for !b.isFinal {
		if b.readErr != nil {
			b.readErr = b.resumeDownload(b.readErr)
			b.isFinal = b.readErr != nil
			continue
		}
		n, err := b.readExchange(p)
		if b.download != nil {
			n, err = b.download.recordRead(n, err)
		}
		b.readErr = err
		if isEndOfBody(err) || err != nil && b.download == nil {
			// net/http does not require Close after the end of a body.
			b.isFinal = true
			b.exchange.releaseResources()
			return n, err
		}
		if n > 0 || err == nil {
			return n, nil // the caller gets its bytes before any pause
		}
	}
	return 0, b.readErr
}

func isEndOfBody(err error) bool {
	return err == io.EOF //nolint:errorlint // a wrapped EOF is a broken connection
}

// readExchange reads under the idle timeout, which runs only during a Read.
func (b *responseBody) readExchange(p []byte) (int, error) {
	x := b.exchange
	idleTimeout := x.call.Policy.IdleTimeout
	if idleTimeout == 0 {
		return x.body.Read(p)
	}
	if b.idleTimer == nil {
		b.idleTimer = time.AfterFunc(idleTimeout, func() {
			x.cancel(bide.ErrIdleTimeout)
			x.checkConnection(true) // a blocked connection holds Read, whatever the context
		})
	} else {
		b.idleTimer.Reset(idleTimeout)
	}
	n, err := x.body.Read(p)
	if !b.idleTimer.Stop() && !isEndOfBody(err) {
		x.checkConnection(true) // the next request must not start before this is done
		err = bide.ErrIdleTimeout
	}
	return n, err
}

// resumeDownload replaces the exchange that failed with cause, or returns the
// error for the caller.
func (b *responseBody) resumeDownload(cause error) error {
	ctx, cancel := context.WithCancel(b.download.call.req.Context())
	b.mu.Lock()
	failed, isClosed := b.exchange, b.isClosed
	b.exchange, b.cancelResume = nil, cancel
	b.mu.Unlock()
	if !isClosed {
		_ = failed.closeBody()
	}
	if isClosed || ctx.Err() != nil {
		cancel()
		return cause
	}

	x, release, err := b.download.requestRemainder(ctx, cause)
	if err != nil {
		cancel()
		return err
	}
	x.body, x.releaseAttempt = x.resp.Body, func() {
		release()
		cancel()
	}
	b.mu.Lock()
	if isClosed = b.isClosed; !isClosed {
		b.exchange, b.idleTimer = x, nil
	}
	b.mu.Unlock()
	if isClosed {
		return errors.Join(http.ErrBodyReadAfterClose, x.closeBody())
	}
	return nil
}

func (b *responseBody) Close() error {
	b.mu.Lock()
	x, cancelResume, wasClosed := b.exchange, b.cancelResume, b.isClosed
	b.isClosed = true
	b.mu.Unlock()
	if cancelResume != nil {
		defer cancelResume()
	}
	if x == nil || wasClosed {
		return nil
	}
	return x.closeBody()
}

// An upgradedBody is the connection of a protocol upgrade.
type upgradedBody struct {
	io.ReadWriteCloser
	exchange *exchange
}

func (b *upgradedBody) Close() error { return b.exchange.closeBody() }

// CloseWrite is what net/http's own body has, and httputil.ReverseProxy uses.
func (b *upgradedBody) CloseWrite() error {
	if halfCloser, ok := b.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return halfCloser.CloseWrite()
	}
	return http.ErrNotSupported
}

// recordBody buffers what is read from resp's body, and ignores Close, until rewindBody.
func recordBody(ctx context.Context, resp *http.Response) (rewindBody func()) {
	r := &bodyRecorder{ctx: ctx, body: resp.Body}
	if r.body != nil {
		resp.Body = r
	}
	return func() {
		resp.Body = r.body
		if r.buffer.Len() > 0 {
			resp.Body = struct {
				io.Reader
				io.Closer
			}{io.MultiReader(&r.buffer, r.body), r.body}
		}
	}
}

type bodyRecorder struct {
	ctx    context.Context
	body   io.ReadCloser
	buffer bytes.Buffer
}

func (r *bodyRecorder) Read(p []byte) (int, error) {
	bide.RecordHeartbeat(r.ctx)
	n, err := r.body.Read(p)
	r.buffer.Write(p[:n])
	return n, err
}

func (*bodyRecorder) Close() error { return nil }
