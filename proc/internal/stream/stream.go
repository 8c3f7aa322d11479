// Package stream gives every attempt of a program the same input, and lets the
// output of only one through.
package stream

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/bide/bide/proc/internal/spool"
)

// ErrNoReader says that standard output has lost its reader.
var ErrNoReader = errors.New("standard output has no reader")

// ErrNotKept is matched by the error of a spool file reaching its limit or
// failing. No data is lost, but no retry may follow.
var ErrNotKept = errors.New("this attempt is the last")

// A Config describes the streams of a run. Any of them may be nil.
type Config struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	Args      []string // an inherited descriptor that they name, as /dev/fd/63, is an input too
	PassInput bool     // never record input
	Stream    bool     // never hold output

	// Polling holds every attempt's output, shows it to the taps as it comes, and
	// delivers that of the last attempt that was not interrupted.
	Polling bool

	IdleTimeout time.Duration // if not zero, output is reported to Attempt.RecordHeartbeat
	OnStderr    func([]byte)  // is shown what the program writes to Stderr
	Limit       int64         // on each recorded input, and on held output, in bytes
	Adopt       bool          // as in tree.Spec
}

// An Attempt describes one attempt to [Set.Open].
type Attempt struct {
	IsLast          bool        // no retry can follow
	HasDeadline     bool        // a reader that blocks the program could make it time out
	Taps            []io.Writer // nil, or one for standard output and one for standard error
	RecordHeartbeat func()
}

// A Set is the streams of a run. For each attempt, call Open, start the program,
// and call Begin and then End. The last steps are Deliver and Close.
type Set struct {
	Config
	inputs    []*input
	inherited []*os.File // copies of descriptors 3 and up, if Args name one; nil where closed
	null      *os.File

	held        spool.File
	heldOutput  *output     // the latest that wrote to held
	complete    *spool.File // under Polling, the output of the latest earlier attempt that was not interrupted
	isComplete  bool        // the latest attempt was held in full, and not interrupted
	queue       *writeQueue // of the last attempt, or nil
	spoolFailed atomic.Bool

	// Of the current attempt.
	attempt       Attempt
	outputs       []*output
	childEnds     []*os.File // the program's ends of the output pipes
	faults        chan error
	activeWrites  atomic.Int32
	stopHeartbeat func()
	terminal      terminalState
}

// New records the offsets of the inputs, and reads none of them.
func New(c Config) *Set {
	s := &Set{Config: c, held: spool.File{Limit: c.Limit}}
	s.inputs = []*input{newInput(s, 0, c.Stdin)}
	s.addInheritedInputs()
	s.faults = make(chan error, 8+len(s.inputs)) // more than the goroutines of an attempt can send
	return s
}

// Open returns the descriptors of an attempt, from 0 up.
func (s *Set) Open(a Attempt) (files []*os.File, err error) {
	s.attempt = a
	s.terminal = saveTerminalState(s.Stdin, s.Stdout, s.Stderr)
	files = append(make([]*os.File, 3), s.inherited...)
	for _, in := range s.inputs {
		if files[in.descriptor], err = in.open(); err != nil {
			return nil, err
		}
	}
	stdout, stderr := &output{set: s, writer: s.Stdout, isStdout: true}, &output{set: s, writer: s.Stderr, onWrite: s.OnStderr}
	if a.Taps != nil {
		stdout.tap, stderr.tap = a.Taps[0], a.Taps[1]
	}
	isMerged := isSameWriter(s.Stdout, s.Stderr)
	switch {
	case isMerged:
		stdout.onWrite = s.OnStderr
	case s.Stream || isTerminalOrDiscard(s.Stdout):
	case !a.IsLast || s.Polling:
		stdout.isHolding = true
	case a.HasDeadline && !isRegularFile(s.Stdout):
		s.queue = &writeQueue{destination: s.Stdout, limit: s.Limit}
		stdout.queue = s.queue
	}
	if files[1], err = stdout.open(); err != nil || isMerged {
		files[2] = files[1] // one pipe keeps the order
		return files, err
	}
	files[2], err = stderr.open()
	return files, err
}

func (s *Set) openDevNull() (_ *os.File, err error) {
	if s.null == nil {
		s.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	}
	return s.null, err
}

// Begin is called once the program has started. It drops the output of the
// previous attempt.
func (s *Set) Begin() {
	s.closeChildEnds()
	if s.Polling && s.isComplete {
		s.dropComplete()
		s.complete, s.held = new(s.held), spool.File{Limit: s.Limit}
	}
	s.dropHeld()
	s.stopHeartbeat = s.startHeartbeat()
	for _, in := range s.inputs {
		in.begin()
	}
	for _, o := range s.outputs {
		o.begin()
	}
}

// startHeartbeat keeps the time in which a slow reader blocks the program from
// counting toward IdleTimeout.
func (s *Set) startHeartbeat() (stop func()) {
	if s.IdleTimeout == 0 {
		return func() {}
	}
	return startGoroutine(func(stop <-chan struct{}) {
		ticker := time.NewTicker(max(s.IdleTimeout/4, time.Millisecond))
		defer ticker.Stop()
		for {
			select {
			case <-stop:
				return
			case <-ticker.C:
				if s.activeWrites.Load() > 0 {
					s.recordHeartbeat()
				}
			}
		}
	})
}

func (s *Set) recordHeartbeat() {
	if s.IdleTimeout > 0 {
		s.attempt.RecordHeartbeat()
	}
}

// Faults yields what goes wrong during an attempt. After End it is complete.
func (s *Set) Faults() <-chan error { return s.faults }

// End is called once the program has ended, and returns when all that it wrote
// is held, queued or written. A program that was interrupted, by a timeout or a
// signal, may have had no chance to restore its terminal, so End does that.
func (s *Set) End(wasInterrupted bool) {
	if wasInterrupted {
		s.terminal.restoreModes()
	}
	for _, in := range s.inputs {
		in.end()
	}
	deadline := time.Now().Add(drainTimeout)
	for _, o := range s.outputs {
		o.setReadDeadline(deadline)
	}
	for _, o := range s.outputs {
		o.end()
	}
	s.stopHeartbeat()
	s.outputs, s.isComplete = nil, !wasInterrupted && s.heldOutput != nil
}

// GetHeldSize returns how many bytes of output are held.
func (s *Set) GetHeldSize() int64 { return s.held.Size() }

// CopyHeld copies the held output to w. Except under Polling its tap has not
// seen it, because only a failure is worth searching.
func (s *Set) CopyHeld(w io.Writer) error {
	_, err := s.held.WriteTo(w)
	return err
}

// IsReaderClosed reports whether standard output has lost its reader.
func (s *Set) IsReaderClosed() bool { return isReaderClosed(s.Stdout) }

// IsHeldSuperseded reports whether Deliver will write an earlier attempt's output
// in place of what is held.
func (s *Set) IsHeldSuperseded() bool {
	return s.complete != nil && s.heldOutput != nil && !s.isComplete
}

// Deliver writes what is held or queued to standard output.
func (s *Set) Deliver() error {
	if s.IsHeldSuperseded() {
		s.dropHeld()
		s.held, s.complete = *s.complete, nil
	}
	if err := errors.Join(s.queue.flush(), s.releaseHeld()); err != nil {
		return err
	}
	s.detachHeldOutput(s.Stdout)
	return nil
}

func (s *Set) releaseHeld() error {
	defer s.held.Reset()
	if file, ok := s.Stdout.(*os.File); ok && s.held.Size() >= bulkThreshold {
		growPipe(file)
	}
	_, err := s.held.WriteTo(s.Stdout)
	return wrapWriteError(err)
}

func (s *Set) dropHeld() {
	s.held.Reset()
	s.detachHeldOutput(nil)
}

func (s *Set) dropComplete() {
	if s.complete != nil {
		s.complete.Reset()
	}
}

func (s *Set) detachHeldOutput(w io.Writer) {
	if s.heldOutput != nil {
		s.heldOutput.detachPipe(w)
		s.heldOutput = nil
	}
}

// GetLostInputSize returns how many bytes were taken from a standard input that
// other processes may share, and read by no attempt.
func (s *Set) GetLostInputSize() int64 { return s.inputs[0].getLostSize() }

// Close releases everything, also after an Open that no Begin has followed.
func (s *Set) Close() {
	s.closeChildEnds()
	for _, o := range s.outputs {
		o.pipe.Close()
	}
	for _, in := range s.inputs {
		in.close()
	}
	s.dropHeld()
	s.dropComplete()
	for _, f := range append(s.inherited, s.null) {
		f.Close() // a nil file returns an error
	}
}

func (s *Set) closeChildEnds() {
	for _, f := range s.childEnds {
		f.Close()
	}
	s.childEnds = nil
}

// reportSpoolFailure makes the attempt the last.
func (s *Set) reportSpoolFailure(action string, err error) {
	if !s.spoolFailed.Swap(true) {
		s.faults <- fmt.Errorf("cannot %s (%w), so %w", action, err, ErrNotKept)
	}
}

func wrapWriteError(err error) error {
	switch {
	case err == nil:
		return nil
	case isBrokenPipe(err):
		return ErrNoReader
	}
	return fmt.Errorf("cannot write standard output: %w", err)
}

// startGoroutine runs fn. The result closes fn's channel, and waits for fn.
func startGoroutine(fn func(stop <-chan struct{})) (stop func()) {
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		fn(stopped)
	}()
	return func() {
		close(stopped)
		<-done
	}
}

// isSameWriter reports whether a and b are one destination.
func isSameWriter(a, b io.Writer) bool {
	fileA, _ := a.(*os.File)
	fileB, _ := b.(*os.File)
	if fileA != nil && fileB != nil {
		return isSameFile(fileA, fileB)
	}
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

// statStream returns nil for a stream that is no open file.
func statStream(stream any) os.FileInfo {
	f, _ := stream.(*os.File)
	info, _ := f.Stat()
	return info
}

func isRegularFile(w io.Writer) bool {
	info := statStream(w)
	return info != nil && info.Mode().IsRegular()
}

func isPipeOrSocket(info os.FileInfo) bool {
	return info != nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}

func isTerminalOrDiscard(w io.Writer) bool {
	if w == nil || w == io.Discard {
		return true
	}
	info := statStream(w)
	return info != nil && info.Mode()&os.ModeCharDevice != 0 && isTerminalOrNull(w.(*os.File), info)
}
