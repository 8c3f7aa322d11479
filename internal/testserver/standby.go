package testserver

import (
	"fmt"
	"strings"
)

const postgresBinPattern = "/usr/lib/postgresql/*/bin"

// Standby returns a start function, for [Use], that runs a hot standby of the
// running [Postgres] server primary, with the same settings and any given ones.
// It streams from primary until [Server.Promote].
func Standby(primary *Server) func(settings ...string) (*Server, error) {
	return func(settings ...string) (*Server, error) {
		baseBackup, err := findProgram("pg_basebackup", postgresBinPattern)
		if err != nil {
			return nil, err
		}
		isReady, err := findProgram("pg_isready", postgresBinPattern)
		if err != nil {
			return nil, err
		}
		return createServer(func(s *Server) error {
			s.URL = strings.Replace(primary.URL, primary.Addr, s.Addr, 1)
			s.stopSignal = primary.stopSignal
			for _, arg := range primary.argv {
				if arg == getPort(primary.Addr) {
					arg = getPort(s.Addr)
				}
				s.argv = append(s.argv, strings.Replace(arg, primary.Dir, s.Dir, 1))
			}
			for _, setting := range settings {
				s.argv = append(s.argv, "-c", setting)
			}
			s.checkReady = func() error {
				return s.Run(isReady, "-h", s.Dir, "-p", getPort(s.Addr), "-U", User, "-d", "postgres")
			}
			return s.Run(baseBackup, "-d", primary.URL, "-D", s.getPath("data"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
		})
	}
}

// Promote makes a [Standby] a primary, and waits until it accepts writes.
func (s *Server) Promote() error {
	control, err := findProgram("pg_ctl", postgresBinPattern)
	if err != nil {
		return err
	}
	if err := s.Run(control, "promote", "--wait", "-D", s.getPath("data")); err != nil {
		return fmt.Errorf("%w\n%s", err, s.Log())
	}
	return nil
}
