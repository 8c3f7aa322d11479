package tree

import (
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A Tree is a running program in a job object, which its descendants inherit.
// It is not safe for concurrent use.
type Tree struct {
	cmd      *exec.Cmd
	job      windows.Handle
	exited   chan struct{}
	tracking bool // IsEmpty and Signal consider the descendants
}

// BecomeReaper reports true: the job keeps orphans, so they need no mark.
func BecomeReaper() bool { return true }

// Start starts a program suspended, so that it has no child before it is in
// the job.
func Start(s Spec) (*Tree, error) {
	cmd, err := buildCommand(s)
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr.CreationFlags = windows.CREATE_SUSPENDED
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, os.NewSyscallError("CreateJobObject", err)
	}
	t := &Tree{cmd: cmd, job: job, exited: make(chan struct{})}
	if err = t.setJobLimits(s.ParentDeathSignal != 0); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	if err := t.assignAndResume(); err != nil {
		t.Close()
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	go func() {
		_ = cmd.Wait() // GetStatus reads the outcome
		close(t.exited)
	}()
	return t, nil
}

// setJobLimits always permits CREATE_BREAKAWAY_FROM_JOB. Otherwise CreateProcess
// fails with that flag, by which programs start their daemons.
func (t *Tree) setJobLimits(killOnClose bool) error {
	// x/sys takes the address as a uintptr, so the value must not be on a stack,
	// which may move. Pinning puts it on the heap.
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	var pinner runtime.Pinner
	pinner.Pin(limits)
	defer pinner.Unpin()
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	if killOnClose {
		limits.BasicLimitInformation.LimitFlags |= windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	}
	_, err := windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits)))
	return os.NewSyscallError("SetInformationJobObject", err)
}

// assignAndResume puts the program in the job, and lets it run.
func (t *Tree) assignAndResume() error {
	var err error
	assign := func(process uintptr) { err = windows.AssignProcessToJobObject(t.job, windows.Handle(process)) }
	if handleErr := t.cmd.Process.WithHandle(assign); handleErr != nil || err != nil {
		return errors.Join(handleErr, err)
	}
	// Go has closed the handle of the first thread, so it must be looked up.
	threads, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(threads) //nolint:errcheck // nothing is lost
	entry := windows.ThreadEntry32{Size: uint32(binary.Size(windows.ThreadEntry32{}))}
	for err = windows.Thread32First(threads, &entry); err == nil; err = windows.Thread32Next(threads, &entry) {
		if int(entry.OwnerProcessID) == t.cmd.Process.Pid {
			return resumeThread(entry.ThreadID)
		}
	}
	return err
}

func resumeThread(id uint32) error {
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, id)
	if err != nil {
		return err
	}
	_, err = windows.ResumeThread(thread)
	return errors.Join(err, windows.CloseHandle(thread))
}

// Exited is closed when the program itself has exited.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

func (t *Tree) hasExited() bool {
	select {
	case <-t.exited:
		return true
	default:
		return false
	}
}

// GetStatus returns the program's wait status, once it has exited.
func (t *Tree) GetStatus() (syscall.WaitStatus, error) {
	if t.cmd.ProcessState == nil {
		return syscall.WaitStatus{}, syscall.ECHILD
	}
	return t.cmd.ProcessState.Sys().(syscall.WaitStatus), nil
}

// Close releases the tree, and leaves its processes running.
func (t *Tree) Close() {
	_ = t.setJobLimits(false) // it succeeded in Start
	_ = windows.CloseHandle(t.job)
}

// IsInOwnGroup reports true: the program shares this process's console.
func (*Tree) IsInOwnGroup() bool { return true }

// HandlesSignal reports true: only the console can deliver an event.
func (*Tree) HandlesSignal(syscall.Signal) bool { return true }

// FindDescendants reports whether the program, which has exited, has left any
// process running. From then on [Tree.Signal] reaches those.
func (t *Tree) FindDescendants() bool {
	t.tracking = true
	return !t.IsEmpty()
}

// Signal terminates processes with the exit status 128 + sig, because Windows
// has no signals. It returns false if they had exited.
func (t *Tree) Signal(sig syscall.Signal, scope Scope) bool {
	if t.IsEmpty() {
		return false
	}
	// A failure shows in ListSurvivors.
	if status := 128 + uint32(sig); scope == Program || scope == ProgramAndResume {
		_ = t.cmd.Process.WithHandle(func(process uintptr) { _ = windows.TerminateProcess(windows.Handle(process), status) })
	} else {
		t.tracking = true
		_ = windows.TerminateJobObject(t.job, status)
	}
	return true
}

// IsEmpty reports whether the program has exited, and so have all descendants
// if they are being tracked.
func (t *Tree) IsEmpty() bool { return t.hasExited() && len(t.ListSurvivors()) == 0 }

// ListDenied returns nil: a job's owner may terminate all its processes.
func (*Tree) ListDenied() []Survivor { return nil }

// A jobProcessList is a JOBOBJECT_BASIC_PROCESS_ID_LIST.
type jobProcessList struct {
	assignedCount, listedCount uint32
	pids                       [256]uintptr
}

// ListSurvivors returns up to 256 of the signalled processes that have not exited.
func (t *Tree) ListSurvivors() (survivors []Survivor) {
	if t.tracking {
		list := new(jobProcessList)
		var pinner runtime.Pinner // as in setJobLimits
		pinner.Pin(list)
		defer pinner.Unpin()
		// With ERROR_MORE_DATA the list is full, and after any other error empty.
		_ = windows.QueryInformationJobObject(t.job, windows.JobObjectBasicProcessIdList,
			uintptr(unsafe.Pointer(list)), uint32(unsafe.Sizeof(*list)), nil)
		for _, pid := range list.pids[:list.listedCount] {
			survivors = append(survivors, Survivor{PID: int(pid)})
		}
	}
	if survivors == nil && !t.hasExited() {
		survivors = []Survivor{{PID: t.cmd.Process.Pid}}
	}
	return survivors
}
