package stream

import (
	"io"
	"os"
	"time"
)

// A readAheadSource is a source that cannot be inspected without being consumed,
// and so is read before the program asks.
type readAheadSource struct {
	reader  io.Reader
	buf     []byte
	pending chan readResult // a Read cannot be interrupted, so the next attempt inherits it
	err     error
}

type readResult struct {
	data []byte
	err  error
}

func (r *readAheadSource) feedPipe(pipe *os.File, onTaken func([]byte), stop <-chan struct{}) (written int64, err error) {
	if r.buf == nil {
		r.buf = make([]byte, 64<<10)
	}
	for r.err == nil {
		if r.pending == nil {
			r.pending = make(chan readResult, 1)
			go func(result chan<- readResult) {
				n, err := r.reader.Read(r.buf)
				result <- readResult{r.buf[:n], err}
			}(r.pending)
		}
		select {
		case <-stop:
			return written, nil
		case result := <-r.pending:
			if r.pending, r.err = nil, result.err; len(result.data) == 0 {
				continue // gVisor fails even an empty write to a full pipe
			}
			onTaken(result.data)
			n, err := pipe.Write(result.data)
			if written += int64(n); err != nil {
				return written, err
			}
		}
	}
	if r.err == io.EOF { //nolint:errorlint // Read returns it bare
		return written, nil
	}
	return written, r.err
}

func (r *readAheadSource) hasPendingRead() bool { return r != nil && r.pending != nil }

// getPendingSize returns the size of a Read that completes after feedPipe has returned.
func (r *readAheadSource) getPendingSize() int64 {
	if r.pending == nil {
		return 0
	}
	select {
	case result := <-r.pending:
		r.pending <- result
		return int64(len(result.data))
	case <-time.After(10 * time.Millisecond): // by then it is blocked on an empty pipe
		return 0
	}
}

// reset waits for any Read, so that the reader may be rewound or given back.
func (r *readAheadSource) reset() {
	if r == nil {
		return
	}
	if r.pending != nil {
		<-r.pending
	}
	r.pending, r.err = nil, nil
}
