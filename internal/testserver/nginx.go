package testserver

import (
	"fmt"
	"net"
	"strings"
)

const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path tmp;
	fastcgi_temp_path tmp;
	proxy_temp_path tmp;
	scgi_temp_path tmp;
	uwsgi_temp_path tmp;
	server {
		listen %s;
		listen %s ssl http2;
		listen unix:%s;
		ssl_certificate %s;
		ssl_certificate_key %s;
		root .;
		%s
	}
}
`

// Nginx starts nginx, which serves Dir, also on a Unix socket named "socket".
// Settings are directives of its server block, such as "return 503;".
func Nginx(settings ...string) (*Server, error) {
	server, err := findProgram("nginx", "/usr/sbin")
	if err != nil {
		return nil, err
	}
	return createServer(func(s *Server) (err error) {
		if s.TLSAddr, err = FreeAddr(); err != nil {
			return err
		}
		s.URL = "http://" + s.Addr
		s.argv = []string{server, "-p", s.Dir, "-c", "nginx.conf", "-e", "stderr"}
		s.checkReady = func() error {
			conn, err := net.Dial("unix", s.getPath("socket"))
			if err != nil {
				return err
			}
			return conn.Close()
		}
		return s.WriteFile("nginx.conf", fmt.Sprintf(nginxConfig, s.Addr, s.TLSAddr, s.getPath("socket"), certFile, keyFile, strings.Join(settings, "\n")))
	})
}
