//go:build !linux && !darwin && !windows

package stream

import "io"

type terminalState struct{}

func saveTerminalState(io.Reader, io.Writer, io.Writer) terminalState { return terminalState{} }

func (terminalState) restoreModes() {}
