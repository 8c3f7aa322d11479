package database

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"

	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
)

// loginFileHex is from MySQL 8.4's "mysql_config_editor set --user=app --password".
const loginFileHex = "000000001211130106130a0b060a1619050a111c070c1d0110000000ced8f6aebfcbc63f134d399489127c4f1000000080f1" +
	"bb6af73bb515f22b4f12a708e68f20000000fd36981d90fa2c75aa59f4865ca631706aee1182f6ab468954171156f035ac44"

func TestMySQLOptionFiles(t *testing.T) {
	loginFile, _ := hex.DecodeString(loginFileHex)
	for _, c := range []struct {
		url, fileName, content, expected string
	}{
		{"mysql://db", loginFileName, string(loginFile), "app:pw #1"},
		{"mysql://db", ".my.cnf", "[mysql]\nuser=app\npassword='a#b\\s' # comment", "app:a#b "},
		{"mysql://other@db", ".my.cnf", "[client]\nuser=app\npassword=pw", "other:"},
		{"mysql://app:own@db", ".my.cnf", "[client]\npassword=pw", "app:own"},
	} {
		home := t.TempDir()
		t.Setenv("HOME", home)
		t.Setenv("USERPROFILE", home)
		t.Setenv("MYSQL_PWD", "")
		if err := os.WriteFile(filepath.Join(home, c.fileName), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		parsed, err := dsn.Parse(c.url)
		if err != nil {
			t.Fatal(err)
		}
		if user, password, err := findMySQLCredentials(parsed[0], new(MySQLOptionCache)); err != nil || user+":"+password != c.expected {
			t.Errorf("%s with %s: got %q, %q, %v; expected %q", c.url, c.fileName, user, password, err, c.expected)
		}
	}
}

func FuzzLoginFile(f *testing.F) {
	loginFile, _ := hex.DecodeString(loginFileHex)
	f.Add(loginFile)
	f.Add(loginFile[:50])
	f.Fuzz(func(t *testing.T, data []byte) {
		if text := decodeLoginFile(append([]byte(nil), data...)); len(text) > len(data) {
			t.Errorf("decoded %d bytes from %d", len(text), len(data))
		}
	})
}
