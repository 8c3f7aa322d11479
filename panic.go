package bide

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
)

// ErrGoexit stands for a call of [runtime.Goexit] in the user's function.
var ErrGoexit = errors.New("the function called runtime.Goexit")

// A PanicError carries a panic from the goroutine on which it happened.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // of the goroutine that panicked
}

// Error shows the value and the original stack.
func (e *PanicError) Error() string { return fmt.Sprintf("%v\n\n%s", e.Value, e.Stack) }

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// CapturePanic calls fn and, if fn does not return, calls onPanic from a deferred
// function. After a panic it then returns. After [runtime.Goexit], for which
// Value is [ErrGoexit], the goroutine continues to exit.
func CapturePanic(fn func(), onPanic func(*PanicError)) {
	hasReturned := false
	defer func() {
		if hasReturned {
			return
		}
		switch value := recover().(type) {
		case *PanicError:
			onPanic(value)
		case nil:
			onPanic(&PanicError{ErrGoexit, formatStack()})
		default:
			onPanic(&PanicError{value, formatStack()})
		}
	}()
	fn()
	hasReturned = true
}

// formatStack formats a usual stack once. debug.Stack starts from 1 KiB, and
// formats it again for each doubling.
func formatStack() []byte {
	buffer := make([]byte, 8<<10)
	if length := runtime.Stack(buffer, false); length < len(buffer) {
		return bytes.Clone(buffer[:length])
	}
	return debug.Stack()
}
