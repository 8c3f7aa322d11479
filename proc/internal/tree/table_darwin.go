package tree

import "golang.org/x/sys/unix"

func hasProcessTable(int) bool { return true }

func listPIDs() (pids []int) {
	rows, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range rows {
		if pid := int(rows[i].Proc.P_pid); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// stateZombie is SZOMB of <sys/proc.h>.
const stateZombie = 5

// readProcess leaves running false: the table says SRUN of sleeping processes too.
func readProcess(pid int) (process, bool) {
	row, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}, false
	}
	return process{
		pid:            pid,
		parent:         int(row.Eproc.Ppid),
		group:          int(row.Eproc.Pgid),
		name:           unix.ByteSliceToString(row.Proc.P_comm[:]),
		handledSignals: uint64(row.Proc.P_sigcatch),
		startTime:      row.Proc.P_starttime.Nano(),
		zombie:         row.Proc.P_stat == stateZombie,
	}, true
}

// readEnvironment returns the arguments and then the entries that a process
// started with, each ended by NUL. The kernel omits the entries of a binary that
// System Integrity Protection restricts, such as /bin/sleep.
func readEnvironment(pid int) []byte {
	entries, _ := unix.SysctlRaw("kern.procargs2", pid) // it fails for another user's
	return entries
}
