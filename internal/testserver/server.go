// Package testserver runs real servers, as Debian packages them, for tests and
// benchmarks. Each gets free loopback ports and a temporary directory.
//
//	pg := testserver.Use(t, testserver.Postgres)
//	conn, err := pgx.Connect(ctx, pg.URL)
package testserver

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// The login that every database here accepts.
const (
	User     = "bide"
	Password = "s3cret-pw"
)

// ErrAbsent is matched by the error for a server that is not installed.
var ErrAbsent = errors.New("not installed")

// startStopTimeout bounds starting and stopping, on a machine that may be very busy.
const startStopTimeout = time.Minute

// A Server is one server, which can be stopped and started again on the same
// ports and data. Its methods are not safe for concurrent use.
type Server struct {
	URL     string // with the login, and without TLS
	Addr    string // host:port
	TLSAddr string // the TLS address; the same as Addr if the protocol negotiates that
	CAFile  string // a self-signed certificate for 127.0.0.1 and localhost
	KeyFile string // the private key of CAFile; the pair also serves as a client certificate
	Dir     string // holds the data and the log

	argv       []string
	stopSignal syscall.Signal
	checkReady func() error
	cmd        *exec.Cmd
	exited     chan struct{}
}

// Use starts a server, such as [Postgres], that lasts as long as the test. If
// it is not installed the test is skipped, or fails when CI is set.
func Use(t testing.TB, start func(settings ...string) (*Server, error), settings ...string) *Server {
	t.Helper()
	s, err := start(settings...)
	requireServer(t, err)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func requireServer(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrAbsent) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// findProgram looks for a program on PATH, and then in the directories that match pattern.
func findProgram(program, pattern string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	if paths, _ := filepath.Glob(filepath.Join(pattern, program)); len(paths) > 0 && runtime.GOOS != "windows" { // Wine sees its host's programs
		return paths[len(paths)-1], nil
	}
	return "", fmt.Errorf("%s: %w", program, ErrAbsent)
}

// FreeAddr returns a loopback address on which nothing listens. It leaves the port
// in TIME_WAIT: for a minute a server may bind it, but no listener on port 0 gets it.
func FreeAddr() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer l.Close()
	client, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		return "", err
	}
	defer client.Close()
	accepted, err := l.Accept()
	if err != nil {
		return "", err
	}
	return l.Addr().String(), accepted.Close() // the side that closes first enters TIME_WAIT
}

func getPort(addr string) string {
	_, p, _ := net.SplitHostPort(addr)
	return p
}

// createServer makes a server's directory, lets configure fill in the rest, and starts it.
func createServer(configure func(*Server) error) (_ *Server, err error) {
	s := &Server{stopSignal: syscall.SIGTERM}
	if s.Dir, err = os.MkdirTemp("", "bide-server-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if err := errors.Join(chownToServerUser(s.Dir), s.writeCertificate()); err != nil {
		return nil, err
	}
	if s.Addr, err = FreeAddr(); err != nil {
		return nil, err
	}
	s.TLSAddr = s.Addr
	if err := configure(s); err != nil {
		return nil, err
	}
	return s, s.Start()
}

func (s *Server) getPath(name string) string { return filepath.Join(s.Dir, name) }

// WriteFile puts a file that the server can read below Dir.
func (s *Server) WriteFile(name, text string) error {
	if err := os.WriteFile(s.getPath(name), []byte(text), 0o600); err != nil {
		return err
	}
	return chownToServerUser(s.getPath(name))
}

func (s *Server) newCommand(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "HOME=" + s.Dir}
	cmd.SysProcAttr = newProcessAttributes(s.stopSignal)
	return cmd
}

// Run runs a program to its end, in Dir and as the server's user.
func (s *Server) Run(argv ...string) error {
	if out, err := s.newCommand(argv).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
	}
	return nil
}

// Start starts a stopped server, and waits until it serves.
func (s *Server) Start() error {
	if err := s.Launch(); err != nil {
		return err
	}
	for deadline := time.Now().Add(startStopTimeout); ; {
		err := s.checkReady()
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
		case <-time.After(20 * time.Millisecond):
			if time.Now().Before(deadline) {
				continue
			}
		}
		return fmt.Errorf("%s did not start: %w\n%s", s.argv[0], err, s.Log())
	}
}

// Launch starts a stopped server, with further arguments for this run only,
// and does not wait for it.
func (s *Server) Launch(args ...string) error {
	if s.cmd != nil {
		return errors.New("the server is running already")
	}
	log, err := os.OpenFile(s.getPath("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.newCommand(s.argv)
	cmd.Args = append(cmd.Args, args...)
	cmd.Stdout, cmd.Stderr = log, log
	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// On Linux the server is told when this thread ends, so that it does
		// not outlive a test binary that crashes.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // a server that is stopped may exit in any way
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	return nil
}

// Stop shuts the server down, dropping its clients, and waits until it is
// gone. It does nothing to a stopped server.
func (s *Server) Stop() error {
	cmd := s.cmd
	if cmd == nil {
		return nil
	}
	s.cmd = nil
	_ = cmd.Process.Signal(s.stopSignal) // it may have ended already
	select {
	case <-s.exited:
		return nil
	case <-time.After(startStopTimeout):
		err := cmd.Process.Kill()
		<-s.exited
		return errors.Join(fmt.Errorf("%s did not stop within startStopTimeout and was killed\n%s", s.argv[0], s.Log()), err)
	}
}

// Restart is [Server.Stop] and then [Server.Start].
func (s *Server) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start()
}

// Close stops the server and removes its directory.
func (s *Server) Close() error { return errors.Join(s.Stop(), os.RemoveAll(s.Dir)) }

// Log returns all that the server has printed.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.getPath("log"))
	return string(text)
}
