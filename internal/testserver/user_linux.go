package testserver

import (
	"os"
	"syscall"
)

// nobodyID is the UID and GID of servers started by root, as whom PostgreSQL refuses to run.
const nobodyID = 65534

func newProcessAttributes(parentDeathSignal syscall.Signal) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Pdeathsig: parentDeathSignal}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobodyID, Gid: nobodyID}
	}
	return attr
}

// chownToServerUser changes the owner of path to the user who runs the servers.
func chownToServerUser(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobodyID, nobodyID)
}
