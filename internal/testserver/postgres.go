package testserver

import (
	"errors"
	"fmt"
	"syscall"
)

// Postgres starts PostgreSQL, with [User] as its superuser and its data in the
// directory "data". The URL names the database "postgres". Settings are
// "name=value", such as "fsync=off".
func Postgres(settings ...string) (*Server, error) {
	const bin = "/usr/lib/postgresql/*/bin"
	server, serverErr := findProgram("postgres", bin)
	initdb, initdbErr := findProgram("initdb", bin)
	isReady, isReadyErr := findProgram("pg_isready", bin)
	if err := errors.Join(serverErr, initdbErr, isReadyErr); err != nil {
		return nil, err
	}
	return createServer(func(s *Server) error {
		s.URL = fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", User, Password, s.Addr)
		s.stopSignal = syscall.SIGINT // TERM would wait for the clients to leave
		s.argv = []string{server, "-D", s.getPath("data"), "-h", "127.0.0.1", "-p", getPort(s.Addr), "-k", s.Dir,
			"--ssl=on", "--ssl_cert_file=" + s.getPath(certFile), "--ssl_key_file=" + s.getPath(keyFile)}
		for _, setting := range settings {
			s.argv = append(s.argv, "-c", setting)
		}
		s.checkReady = func() error {
			return s.Run(isReady, "-h", s.Dir, "-p", getPort(s.Addr), "-U", User, "-d", "postgres")
		}
		if err := s.WriteFile("password", Password); err != nil {
			return err
		}
		return s.Run(initdb, "-D", s.getPath("data"), "-U", User, "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync")
	})
}
