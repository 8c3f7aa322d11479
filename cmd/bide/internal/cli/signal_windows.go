package cli

import "syscall"

// Each of these terminates the program, and only its exit status shows which.
var signalNames = map[syscall.Signal]string{
	syscall.SIGHUP: "HUP", syscall.SIGINT: "INT", syscall.SIGQUIT: "QUIT",
	syscall.SIGABRT: "ABRT", syscall.SIGKILL: "KILL", syscall.SIGALRM: "ALRM", syscall.SIGTERM: "TERM",
}

func lookUpSignalName(sig syscall.Signal) string { return signalNames[sig] }

func lookUpSignal(name string) (syscall.Signal, bool) {
	for sig, known := range signalNames {
		if name == known {
			return sig, true
		}
	}
	return 0, false
}
