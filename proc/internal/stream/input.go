package stream

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/bide/bide/proc/internal/spool"
)

// An input gives each attempt the same bytes on one descriptor.
type input struct {
	set        *Set
	descriptor int
	reader     io.Reader

	direct      *os.File  // given to the program as it is
	seeker      io.Seeker // rewound to startOffset
	startOffset int64
	source      source // for what is not direct

	recording   spool.File
	isRecording bool  // a retry may follow, and cannot rewind
	takenSize   int64 // bytes taken from reader
	maxReadSize int64 // the most that one attempt has read; counted only if isReadAheadFile

	// Of the current attempt. The read end stays open here too, so that a write
	// never raises SIGPIPE.
	readEnd, writeEnd *os.File
	writtenSize       int64
	stop, done        chan struct{}
}

// A source copies the input's further bytes to a pipe until stop is closed or
// they end. It passes what it has taken from the input to onTaken, and returns
// how many bytes it wrote.
type source interface {
	feedPipe(pipe *os.File, onTaken func([]byte), stop <-chan struct{}) (written int64, err error)
}

// errPeekUnsupported is returned by a source that cannot copy without consuming,
// and has consumed nothing.
var errPeekUnsupported = errors.New("cannot peek at the input")

func newInput(s *Set, descriptor int, reader io.Reader) *input {
	in := &input{set: s, descriptor: descriptor, reader: reader, recording: spool.File{Limit: s.Limit}}
	file, _ := reader.(*os.File)
	info := statStream(reader)
	if info != nil && info.Mode()&os.ModeCharDevice != 0 {
		in.direct = file
		return in
	}
	if isPipeOrSocket(info) {
		in.source = in.newPeeker(file, info)
	} else if seeker, ok := reader.(io.Seeker); ok {
		if offset, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			in.direct, in.seeker, in.startOffset = file, seeker, offset
		}
	}
	if in.source == nil && in.direct == nil && reader != nil {
		in.source = &readAheadSource{reader: reader}
	}
	return in
}

func (in *input) getName() string {
	if in.descriptor == 0 {
		return "standard input"
	}
	return fmt.Sprint("descriptor ", in.descriptor)
}

// open returns the file that the program is to read.
func (in *input) open() (_ *os.File, err error) {
	readAhead, _ := in.source.(*readAheadSource)
	if in.seeker != nil {
		readAhead.reset()
		if _, err := in.seeker.Seek(in.startOffset, io.SeekStart); err != nil {
			return nil, fmt.Errorf("cannot rewind %s: %w", in.getName(), err)
		}
	}
	file, isFile := in.reader.(*os.File)
	needsNoReplay := in.set.attempt.IsLast || in.set.PassInput
	switch {
	case in.direct != nil:
		return in.direct, nil
	case in.source == nil:
		return in.set.openDevNull()
	case needsNoReplay && isFile && in.recording.Size() == 0 && !readAhead.hasPendingRead():
		return file, nil
	}
	in.isRecording = !needsNoReplay && in.seeker == nil
	in.readEnd, in.writeEnd, err = os.Pipe()
	return in.readEnd, err
}

func (in *input) begin() {
	if in.writeEnd == nil {
		return
	}
	in.stop, in.done = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(in.done)
		err := in.feedPipe(in.stop)
		if err == nil {
			in.writeEnd.Close()
		} else if !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, os.ErrClosed) || !isClosed(in.stop) {
			// The pipe stays open: the program must not take this for end of file.
			in.set.faults <- fmt.Errorf("cannot read %s: %w", in.getName(), err)
		}
	}()
}

// feedPipe replays the recording, and continues from the source.
func (in *input) feedPipe(stop <-chan struct{}) (err error) {
	if in.recording.Size() >= bulkThreshold {
		growPipe(in.writeEnd)
	}
	if in.writtenSize, err = in.recording.WriteTo(in.writeEnd); err != nil {
		return err
	}
	written, err := in.source.feedPipe(in.writeEnd, in.recordInput, stop)
	if errors.Is(err, errPeekUnsupported) {
		in.source = &readAheadSource{reader: in.reader}
		growPipe(in.writeEnd)
		written, err = in.source.feedPipe(in.writeEnd, in.recordInput, stop)
	}
	in.writtenSize += written
	return err
}

func (in *input) recordInput(p []byte) {
	in.takenSize += int64(len(p))
	if in.isRecording && len(p) > 0 && !in.set.spoolFailed.Load() {
		if _, err := in.recording.Write(p); err != nil {
			in.set.reportSpoolFailure("record the input", err)
		}
	}
}

func (in *input) end() {
	if in.writeEnd == nil {
		return
	}
	if in.stop != nil {
		close(in.stop)
		if in.writeEnd.SetWriteDeadline(time.Now()) != nil {
			in.writeEnd.Close() // Windows has no deadlines on pipes
		}
		<-in.done
	}
	in.writeEnd.Close()
	if in.isReadAheadFile() {
		unreadSize, _ := io.Copy(io.Discard, in.readEnd) // a pipe without a writer cannot fail or block
		in.maxReadSize = max(in.maxReadSize, in.writtenSize-unreadSize)
	}
	in.readEnd.Close()
	in.readEnd, in.writeEnd, in.stop, in.writtenSize = nil, nil, nil, 0
}

// isReadAheadFile reports whether the input is a pipe or socket that loses bytes
// before the program reads them.
func (in *input) isReadAheadFile() bool {
	_, isReadAhead := in.source.(*readAheadSource)
	_, isFile := in.reader.(*os.File)
	return isReadAhead && isFile
}

func (in *input) getLostSize() int64 {
	if !in.isReadAheadFile() {
		return 0
	}
	return in.takenSize + in.source.(*readAheadSource).getPendingSize() - in.maxReadSize
}

func (in *input) close() {
	in.end()
	if readAhead, ok := in.source.(*readAheadSource); ok && in.seeker != nil {
		readAhead.reset()
	}
	in.recording.Reset()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
