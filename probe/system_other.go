//go:build !unix

package probe

import "syscall"

// errRefused is WSAECONNREFUSED. Windows never returns syscall.ECONNREFUSED.
const errRefused = syscall.Errno(10061)

func getOpenFileLimit() int { return 1 << 16 }
