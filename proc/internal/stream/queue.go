package stream

import (
	"io"
	"sync"

	"github.com/bide/bide/proc/internal/spool"
)

// A writeQueue passes output on as it comes, and spools what its destination is
// not ready for, so that a slow reader does not block the program. Write and
// flush must not be called concurrently.
type writeQueue struct {
	destination io.Writer
	limit       int64 // on the spooled bytes; past it, Write blocks
	buf         []byte
	writer      sync.WaitGroup

	mu        sync.Mutex
	isWriting bool
	pending   spool.File
	err       error
}

// Write returns the error of an earlier write to the destination, if any.
func (q *writeQueue) Write(p []byte) (int, error) {
	n := q.spoolIfWriting(p)
	if n == len(p) {
		return n, nil
	}
	if q.writer.Wait(); q.err != nil {
		return n, q.err
	}
	q.buf = append(q.buf[:0], p[n:]...)
	q.isWriting, q.pending.Limit = true, q.limit
	q.writer.Go(q.writeAll)
	return len(p), nil
}

func (q *writeQueue) spoolIfWriting(p []byte) (n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isWriting {
		n, _ = q.pending.Write(p) // the caller waits with what did not fit
	}
	return n
}

// writeAll writes buf, and then what has been spooled meanwhile.
func (q *writeQueue) writeAll() {
	_, err := q.destination.Write(q.buf)
	for {
		q.mu.Lock()
		batch := q.pending
		q.pending = spool.File{Limit: q.limit - batch.Size()}
		isWriting := err == nil && batch.Size() > 0
		q.isWriting, q.err = isWriting, err
		q.mu.Unlock()
		if !isWriting {
			batch.Reset()
			return
		}
		_, err = batch.WriteTo(q.destination)
		batch.Reset()
	}
}

// flush waits until all has been written. A nil queue is empty.
func (q *writeQueue) flush() error {
	if q == nil {
		return nil
	}
	q.writer.Wait()
	return wrapWriteError(q.err)
}
