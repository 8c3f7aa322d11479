package stream

import (
	"io"
	"os"

	"golang.org/x/sys/windows"
)

// A terminalState is the mode of each console stream before an attempt.
type terminalState map[*os.File]uint32

func saveTerminalState(stdin io.Reader, stdout, stderr io.Writer) terminalState {
	modes := terminalState{}
	for _, stream := range []any{stdin, stdout, stderr} {
		if file, ok := stream.(*os.File); ok {
			_ = useHandle(file, func(handle windows.Handle) {
				var mode uint32
				if windows.GetConsoleMode(handle, &mode) == nil {
					modes[file] = mode
				}
			})
		}
	}
	return modes
}

func (t terminalState) restoreModes() {
	for file, mode := range t {
		_ = useHandle(file, func(handle windows.Handle) { _ = windows.SetConsoleMode(handle, mode) }) // the console may have closed
	}
}
