package stream

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

const (
	// drainTimeout is how long a pipe is read after the program has ended, if
	// another process keeps it open. It lets a filter such as >(tee log) finish.
	drainTimeout = 100 * time.Millisecond

	// bulkThreshold is how many bytes must have passed through a pipe before it is
	// grown to maxPipeSize, since all pipes of a user share one quota.
	bulkThreshold  = 256 << 10
	bulkBufferSize = 256 << 10
	maxPipeSize    = 1 << 20
)

// errStillOpen ends the reading of a pipe that some other process keeps open.
var errStillOpen = errors.New("the pipe is still open")

// An output carries one attempt's writes from a pipe to their destination.
type output struct {
	set       *Set
	writer    io.Writer    // or nil
	queue     *writeQueue  // in front of writer, or nil
	tap       io.Writer    // or nil
	onWrite   func([]byte) // or nil
	isStdout  bool
	isHolding bool

	pipe             *os.File // the read end, or the master of a pseudoterminal
	done             chan struct{}
	isPseudoterminal bool
	stopWatching     func()
	expired          atomic.Bool
	sizeAfterExpiry  int
	isKeptOpenByPeer bool
}

// open returns the file that the program is to write to.
func (o *output) open() (childEnd *os.File, err error) {
	s := o.set
	file, isFile := o.writer.(*os.File)
	needsPipe := s.IdleTimeout > 0 || o.tap != nil || o.onWrite != nil || o.isHolding || o.queue != nil
	switch {
	case !needsPipe && isFile:
		return file, nil
	case !needsPipe && o.writer == nil:
		return s.openDevNull()
	case s.IdleTimeout > 0 && isFile:
		// On a pipe most programs buffer their output, and would appear idle.
		o.pipe, childEnd = openPseudoterminal(file)
	}
	if o.isPseudoterminal = childEnd != nil; !o.isPseudoterminal {
		if o.pipe, childEnd, err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	s.outputs, s.childEnds = append(s.outputs, o), append(s.childEnds, childEnd)
	return childEnd, nil
}

func (o *output) begin() {
	o.done = make(chan struct{})
	go func() {
		defer close(o.done)
		if o.isPseudoterminal {
			defer forwardWindowSize(o.writer.(*os.File), o.pipe)()
		}
		err := o.copyAll()
		if o.isKeptOpenByPeer = errors.Is(err, errStillOpen); o.isKeptOpenByPeer {
			return
		}
		// From here a write fails for the program, as it would have without us.
		o.pipe.Close()
		if err != nil && o.isStdout {
			o.set.faults <- err
		}
	}()
}

func (o *output) copyAll() error {
	buf := make([]byte, 4<<10) // most programs write little
	for total := 0; o.sizeAfterExpiry <= maxPipeSize; {
		n, err := o.read(buf)
		if n > 0 {
			if err := o.write(buf[:n]); err != nil {
				return err
			}
		}
		if total < bulkThreshold {
			if total += n; total >= bulkThreshold {
				growPipe(o.pipe)
				buf = make([]byte, bulkBufferSize)
			}
		}
		switch {
		case errors.Is(err, errStillOpen):
			return err
		case err != nil: // end of file, or we closed it
			return nil
		case o.expired.Load():
			o.sizeAfterExpiry += n
		}
	}
	return errStillOpen
}

func (o *output) write(p []byte) (err error) {
	s := o.set
	s.activeWrites.Add(1)
	defer s.activeWrites.Add(-1)
	s.recordHeartbeat()
	defer s.recordHeartbeat()
	if o.tap != nil && (!o.isHolding || s.Polling) {
		_, _ = o.tap.Write(p) // taps do not fail
	}
	if (o.isHolding || o.queue != nil) && o.stopWatching == nil {
		o.stopWatching = watchReader(o.writer, func() {
			s.faults <- ErrNoReader
			o.pipe.Close()
		})
	}
	if o.isHolding {
		if p = o.holdBytes(p); len(p) == 0 {
			return nil
		}
		o.isHolding = false
		if err := s.releaseHeld(); err != nil {
			return err
		}
	}
	switch {
	case o.queue != nil:
		_, err = o.queue.Write(p)
	case o.writer != nil:
		_, err = o.writer.Write(p)
	}
	if o.onWrite != nil {
		o.onWrite(p)
	}
	return wrapWriteError(err)
}

// holdBytes returns what it could not keep.
func (o *output) holdBytes(p []byte) (rest []byte) {
	if o.set.spoolFailed.Load() {
		return p
	}
	n, err := o.set.held.Write(p)
	if err != nil {
		o.set.reportSpoolFailure("hold the output", err)
	}
	return p[n:]
}

func (o *output) end() {
	<-o.done
	if o.stopWatching != nil {
		o.stopWatching()
	}
	if o.isHolding || o.queue != nil {
		o.set.heldOutput = o // late output must follow what is delivered
	} else {
		o.detachPipe(o.writer)
	}
}

// detachPipe lets what the program left running go on writing to w, or to nowhere if
// w is no file. Closing the pipe would kill it at its next write.
func (o *output) detachPipe(w io.Writer) {
	if o.isKeptOpenByPeer {
		file, _ := w.(*os.File)
		o.set.startForwarder(o.pipe, file)
		o.pipe.Close()
	}
}
