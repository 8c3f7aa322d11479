package testserver_test

import (
	"net"
	"os"
	"testing"

	"github.com/bide/bide/internal/testserver"
)

func TestFreeAddrReservesItsPort(t *testing.T) {
	seen := map[string]bool{}
	for range 400 { // enough for a collision among Linux's random ports
		address, err := testserver.FreeAddr()
		if err != nil || seen[address] {
			t.Fatalf("got %q and %v, expected a new address", address, err)
		}
		seen[address] = true
	}
	for address := range seen {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}

func TestStopAndRestart(t *testing.T) {
	for name, start := range map[string]func(...string) (*testserver.Server, error){
		"postgres": testserver.Postgres, "mariadb": testserver.MariaDB, "redis": testserver.Redis, "nginx": testserver.Nginx,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testserver.Use(t, start)
			for i, step := range []struct {
				do func() error
				up bool
			}{{s.Restart, true}, {s.Stop, false}, {s.Start, true}, {s.Close, false}} {
				if err := step.do(); err != nil {
					t.Fatal(err)
				}
				conn, err := net.Dial("tcp", s.TLSAddr)
				if err == nil {
					conn.Close()
				}
				if (err == nil) != step.up {
					t.Fatalf("step %d: dialling gave %v; expected up = %v", i, err, step.up)
				}
			}
			if _, err := os.Stat(s.Dir); err == nil {
				t.Errorf("%s was left behind", s.Dir)
			}
		})
	}
}

func TestPgBouncerForwardsQueries(t *testing.T) {
	t.Parallel()
	postgres := testserver.Use(t, testserver.Postgres)
	pooler := testserver.Use(t, testserver.PgBouncer(postgres), "pool_mode=session")
	if err := pooler.Restart(); err != nil {
		t.Fatal(err)
	}
	if err := pooler.Run("psql", pooler.URL, "-c", "SELECT 1"); err != nil {
		t.Fatal(err, pooler.Log())
	}
}
