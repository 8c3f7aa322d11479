//go:build unix && !linux && !darwin

package tree

// Without a process table, only the program itself is signalled.

func hasProcessTable(int) bool        { return false }
func listPIDs() []int                 { return nil }
func readProcess(int) (process, bool) { return process{}, false }
func readEnvironment(int) []byte      { return nil }
