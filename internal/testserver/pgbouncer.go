package testserver

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
)

const pgBouncerConfig = `[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir = %s
auth_type = scram-sha-256
auth_file = users.txt
admin_users = %s
pool_mode = transaction
client_tls_sslmode = allow
client_tls_cert_file = %s
client_tls_key_file = %s
%s
`

// PgBouncer returns a start function, for [Use], that runs PgBouncer in
// transaction mode in front of every database of postgres, which may be
// stopped. The URL names the database "postgres", and [User] may also use the
// admin console. Settings are "name=value", such as "pool_mode=session".
func PgBouncer(postgres *Server) func(settings ...string) (*Server, error) {
	return func(settings ...string) (*Server, error) {
		program, err := findProgram("pgbouncer", "/usr/sbin")
		if err != nil {
			return nil, err
		}
		return createServer(func(s *Server) error {
			s.URL = fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", User, Password, s.Addr)
			s.stopSignal = syscall.SIGQUIT // since version 1.23, TERM waits for the clients to disconnect
			s.argv = []string{program, "pgbouncer.ini"}
			s.checkReady = func() error {
				conn, err := net.Dial("unix", s.getPath(".s.PGSQL."+getPort(s.Addr)))
				if err != nil {
					return err
				}
				return conn.Close()
			}
			return errors.Join(
				s.WriteFile("users.txt", fmt.Sprintf("%q %q\n", User, Password)),
				s.WriteFile("pgbouncer.ini", fmt.Sprintf(pgBouncerConfig,
					getPort(postgres.Addr), getPort(s.Addr), s.Dir, User, certFile, keyFile, strings.Join(settings, "\n"))))
		})
	}
}
