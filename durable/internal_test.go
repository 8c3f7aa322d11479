package durable

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/riverqueue/river/rivertype"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
)

// FuzzPassword puts a secret after any text in a URL's password, unescaped, and
// looks for it in the error and in all that errors about a connection show.
func FuzzPassword(f *testing.F) {
	for _, seed := range []string{"", "a@", "1/", "1?x=", "a#", "%", "a b", "a:", "[", "\n", "1,", "@/", "password="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, start string) {
		const secret = "hunter2"
		if strings.Contains(start, secret) {
			t.Skip()
		}
		addresses := []string{"u:" + start + secret + "@127.0.0.1/db", "u:" + start + secret + "@127.0.0.1/db?sslmode=no"}
		if !strings.Contains(start, "&") { // which would start another setting
			addresses = append(addresses, "127.0.0.1?password="+start+secret, "127.0.0.1/db?sslmode=no&password="+start+secret)
		}
		for _, address := range addresses {
			config, err := parsePostgresAddress(address)
			shown := fmt.Sprint(err)
			if err == nil {
				c := config.ConnConfig
				shown = fmt.Sprint(c.Host, c.User, c.Database, c.RuntimeParams, c.Fallbacks)
			}
			if strings.Contains(shown, secret) {
				t.Errorf("%q shows %s", address, shown)
			}
		}
	})
}

func FuzzArgs(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\xff", `\ufffd`, "\uFFFD", "\u2028<&>", `\ufffd` + "\xc3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		text, err := encodeArgs(s)
		if (err == nil) != utf8.ValidString(s) {
			t.Fatalf("%q gave %v", s, err)
		}
		var back string
		if err == nil && (json.Unmarshal([]byte(text), &back) != nil || back != s) {
			t.Errorf("%q came back as %q", s, back)
		}
	})
}

// A reason that the format does not know would come back as mere text.
func TestReasonsSurvive(t *testing.T) {
	for _, reason := range []error{bide.ErrPermanent, bide.ErrTotalTimeout, bide.ErrMaxRetryDuration,
		backoff.ErrMaxAttempts, backoff.ErrMaxRetries, backoff.ErrMaxElapsed, backoff.ErrNoMorePauses} {
		var r record
		r.setReason(reason, time.Now())
		text, err := json.Marshal(metadata{&r})
		if err != nil {
			t.Fatal(err)
		}
		_, r, err = decodeRow(&rivertype.JobRow{EncodedArgs: []byte(`{"version":1}`), Metadata: text, State: rivertype.JobStateDiscarded})
		if err != nil || r.getOutcome().Reason != reason { //nolint:errorlint // it must be the very same
			t.Errorf("%v came back as %#v, %v", reason, r.getOutcome().Reason, err)
		}
	}
}
