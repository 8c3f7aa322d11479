package testserver

import (
	"errors"
	"fmt"
	"strings"
)

// Redis starts Redis, with [Password] for the default user and a Unix socket
// named "socket". Settings are "name=value", such as "maxclients=10".
func Redis(settings ...string) (*Server, error) {
	server, serverErr := findProgram("redis-server", "/usr/bin")
	client, clientErr := findProgram("redis-cli", "/usr/bin")
	if err := errors.Join(serverErr, clientErr); err != nil {
		return nil, err
	}
	return createServer(func(s *Server) (err error) {
		if s.TLSAddr, err = FreeAddr(); err != nil {
			return err
		}
		s.URL = fmt.Sprintf("redis://:%s@%s", Password, s.Addr)
		s.argv = []string{server, "--bind", "127.0.0.1", "--port", getPort(s.Addr), "--unixsocket", s.getPath("socket"),
			"--dir", s.Dir, "--save", "", "--requirepass", Password, "--tls-port", getPort(s.TLSAddr),
			"--tls-cert-file", s.getPath(certFile), "--tls-key-file", s.getPath(keyFile), "--tls-auth-clients", "no"}
		for _, setting := range settings {
			name, value, _ := strings.Cut(setting, "=")
			s.argv = append(s.argv, "--"+name, value)
		}
		s.checkReady = func() error { return s.Run(client, "-e", "-s", s.getPath("socket"), "-a", Password, "PING") }
		return nil
	})
}
