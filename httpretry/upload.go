package httpretry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/bide/bide"
)

// An upload supplies a request's body to each attempt. A nil upload stands for
// a request without one.
type upload struct {
	first    io.ReadCloser
	isTaken  atomic.Bool                   // first has been used or closed
	getBody  func() (io.ReadCloser, error) // nil if the body cannot be replayed
	seekable *seekableSource

	contentLength int64
}

func newUpload(req *http.Request) *upload {
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	u := &upload{first: req.Body, getBody: req.GetBody, contentLength: req.ContentLength}
	if u.getBody == nil {
		if u.seekable = newSeekableSource(req.Body); u.seekable != nil {
			u.getBody = u.seekable.openReader
			u.isTaken.Store(true)
		}
	}
	return u
}

func (u *upload) isReplayable() bool { return u == nil || u.getBody != nil }

// openBody returns the body for an attempt, which must close it.
func (u *upload) openBody() (io.ReadCloser, error) {
	if !u.isTaken.Swap(true) {
		return u.first, nil
	}
	return u.reopenBody()
}

func (u *upload) reopenBody() (io.ReadCloser, error) {
	if u.getBody == nil { // the attempt was abandoned before it began
		return nil, http.ErrBodyReadAfterClose
	}
	body, err := u.getBody()
	if err != nil {
		return nil, fmt.Errorf("cannot replay the request's body: %w", err)
	}
	return body, nil
}

// releaseSource closes the caller's body, now or when the last attempt is done with it.
func (u *upload) releaseSource() {
	switch {
	case u == nil:
	case u.seekable != nil:
		_ = u.seekable.releaseReference()
	case !u.isTaken.Swap(true):
		u.first.Close()
	}
}

// A seekableSource shares one file between attempts. Each has its own offset,
// because net/http may still be reading for one attempt when the next begins.
// It does not use ReadAt, which would bypass a type that embeds a file and
// overrides Read.
type seekableSource struct {
	file        io.ReadSeekCloser
	startOffset int64

	readMutex sync.Mutex
	offset    int64 // the file's own

	referenceMutex sync.Mutex
	referenceCount int // the call and each open reader
}

// newSeekableSource returns nil if body cannot be read twice.
func newSeekableSource(body io.ReadCloser) *seekableSource {
	file, ok := body.(io.ReadSeekCloser)
	if !ok {
		return nil
	}
	// Seek succeeds on some devices, and on Windows pipes, without effect.
	if statter, ok := body.(interface{ Stat() (fs.FileInfo, error) }); ok {
		if info, err := statter.Stat(); err != nil || !info.Mode().IsRegular() {
			return nil
		}
	}
	offset, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return &seekableSource{file: file, startOffset: offset, offset: offset, referenceCount: 1}
}

func (s *seekableSource) openReader() (io.ReadCloser, error) {
	s.referenceMutex.Lock()
	defer s.referenceMutex.Unlock()
	if s.referenceCount == 0 {
		return nil, fs.ErrClosed
	}
	s.referenceCount++
	return &seekableReader{source: s, offset: s.startOffset}, nil
}

func (s *seekableSource) releaseReference() error {
	s.referenceMutex.Lock()
	defer s.referenceMutex.Unlock()
	if s.referenceCount--; s.referenceCount > 0 {
		return nil
	}
	return s.file.Close()
}

type seekableReader struct {
	source   *seekableSource
	offset   int64
	isClosed atomic.Bool
}

func (r *seekableReader) Read(p []byte) (int, error) {
	s := r.source
	s.readMutex.Lock()
	defer s.readMutex.Unlock()
	if r.isClosed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if s.offset != r.offset {
		offset, err := s.file.Seek(r.offset, io.SeekStart)
		if s.offset = offset; err == nil && offset != r.offset {
			err = errors.New("Seek returned another offset") //nolint:staticcheck // it names the method
		}
		if err != nil {
			s.offset = -1
			return 0, bide.Permanent(fmt.Errorf("cannot replay the request's body from offset %d: %w", r.offset, err))
		}
	}
	n, err := s.file.Read(p)
	r.offset += int64(n)
	s.offset = r.offset
	return n, err
}

func (r *seekableReader) Close() error {
	if r.isClosed.Swap(true) {
		return nil
	}
	return r.source.releaseReference()
}

// A trackedBody is a request body whose reads count as heartbeats.
type trackedBody struct {
	io.ReadCloser
	ctx               context.Context
	contentLength     int64
	readLength        int64
	wasRead, isClosed atomic.Bool
}

func (b *trackedBody) Read(p []byte) (int, error) {
	b.wasRead.Store(true)
	defer bide.RecordHeartbeat(b.ctx)
	n, err := b.ReadCloser.Read(p)
	// HTTP/2 would send a short body, and the server's reset would look transient.
	if b.readLength += int64(n); isEndOfBody(err) && b.readLength < b.contentLength {
		err = fmt.Errorf("http: ContentLength=%d with Body length %d", b.contentLength, b.readLength)
	}
	return n, err
}

func (b *trackedBody) Close() error {
	if b.isClosed.Swap(true) {
		return nil
	}
	return b.ReadCloser.Close()
}
