//go:build unix

package relay

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bide/bide/proc/internal/tree"
)

// Die ends this process by sig, without a core dump. Where that cannot be done,
// as by PID 1, it exits with 128 + sig.
func Die(sig syscall.Signal) {
	status := 128 + int(sig)
	switch {
	case os.Getpid() == 1:
	case sig == syscall.SIGHUP, sig == syscall.SIGINT, sig == syscall.SIGTERM, sig == syscall.SIGKILL:
		signal.Reset(sig)
		if !signal.Ignored(sig) && syscall.Kill(os.Getpid(), sig) == nil {
			time.Sleep(time.Second) // another thread may be the one to take it
		}
	default:
		// Go handles the other signals with a stack dump, or not at all, and cannot
		// be told otherwise. Exec gives them back their default action. A core
		// limit of 1, unlike 0, also holds back a dump that Linux would pipe.
		if syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{Cur: 1, Max: 1}) != nil {
			_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
		}
		script := fmt.Sprintf("kill -%d $$; exit %d", sig, status)
		_ = syscall.Exec(tree.Shell, []string{tree.Shell, "-c", script}, nil)
	}
	os.Exit(status)
}
