package wait

import "testing"

func TestBodyPatternWorksOnLines(t *testing.T) {
	pattern, err := parseBody(`(?i)^(ok|ready)$`)
	if err != nil {
		t.Fatal(err)
	}
	for body, expected := range map[string]bool{"ok": true, "OK\n": true, "db\r\nready\r\n": true, "not ok\r\n": false, "ok\rnot": false} {
		if pattern.MatchString(body) != expected {
			t.Errorf("%q: expected %v", body, expected)
		}
	}
}
