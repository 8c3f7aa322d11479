//go:build cgo

package sqlretry_test

import (
	"testing"

	_ "github.com/mattn/go-sqlite3"
)

func TestMattnSQLite(t *testing.T) { runSQLiteTests(t, "sqlite3", "_busy_timeout=0") }
