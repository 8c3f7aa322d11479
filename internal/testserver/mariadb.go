package testserver

import (
	"errors"
	"fmt"
	"slices"
)

// MariaDB starts MariaDB, with all privileges for [User] and a Unix socket named
// "socket". The URL names the database "mysql". Settings are "name=value",
// such as "max_connect_errors=3".
func MariaDB(settings ...string) (*Server, error) {
	server, serverErr := findProgram("mariadbd", "/usr/sbin")
	install, installErr := findProgram("mariadb-install-db", "/usr/bin")
	client, clientErr := findProgram("mariadb", "/usr/bin")
	if err := errors.Join(serverErr, installErr, clientErr); err != nil {
		return nil, err
	}
	return createServer(func(s *Server) error {
		s.URL = fmt.Sprintf("mysql://%s:%s@%s/mysql", User, Password, s.Addr)
		common := []string{"--no-defaults", "--datadir=" + s.getPath("data"), "--tmpdir=" + s.Dir,
			"--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M"}
		s.argv = slices.Concat([]string{server}, common, []string{
			"--bind-address=127.0.0.1", "--port=" + getPort(s.Addr), "--socket=" + s.getPath("socket"),
			"--ssl-ca=" + s.getPath(certFile), "--ssl-cert=" + s.getPath(certFile), "--ssl-key=" + s.getPath(keyFile), "--init-file=" + s.getPath("init.sql")})
		for _, setting := range settings {
			s.argv = append(s.argv, "--"+setting)
		}
		s.checkReady = func() error {
			return s.Run(client, "--no-defaults", "--skip-ssl", "--socket="+s.getPath("socket"), "-u"+User, "-p"+Password, "-e", "DO 1")
		}
		grant := fmt.Sprintf("GRANT ALL ON *.* TO '%[1]s'@'%%' IDENTIFIED BY '%[2]s', '%[1]s'@'localhost' IDENTIFIED BY '%[2]s';\n", User, Password)
		if err := s.WriteFile("init.sql", grant); err != nil {
			return err
		}
		return s.Run(slices.Concat([]string{install}, common, []string{"--skip-test-db", "--skip-name-resolve"})...)
	})
}
