//go:build !linux

package retry

// isStdoutCILog is false: only Linux shows the descriptors of other processes.
func isStdoutCILog() bool { return false }
