// Package proc runs a program under a [bide.Policy].
//
//	out, err := proc.Command("curl", "-fsS", url).Output(ctx, bide.Policy{Timeout: 10 * time.Second})
//
// Arguments go to the program as they are, never through a shell. Three things
// make a retry safe:
//
//   - An attempt that times out is ended together with all its
//     descendants, and no retry starts before they are gone. The same goes for
//     what a failed attempt leaves running.
//   - Every attempt reads the same standard input.
//   - Standard output gets the output of exactly one attempt, the last.
//
// A run changes nothing about the process that makes it, and touches no other
// run's processes, unless [Cmd.Wrapper] is set. It finds descendants by their
// parents, and orphans by a variable, BIDE_TREE_…, that it adds to the program's
// environment. So it misses an orphan that has also dropped its environment.
//
// All this holds in full on Linux. The file docs/processes.md says what differs
// on macOS and Windows.
package proc
