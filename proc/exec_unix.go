//go:build unix

package proc

import (
	"github.com/bide/bide/proc/internal/relay"
	"github.com/bide/bide/proc/internal/tree"
)

func replaceProcess(c *Cmd) error {
	relay.RestoreIgnoredSignals()
	return newStartError(c.Args[0], tree.Exec(c.Args))
}
