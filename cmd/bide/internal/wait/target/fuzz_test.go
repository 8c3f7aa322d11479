package target_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
)

const passwordMarker = "s3cret"

// passwordTemplates has a %s wherever a form of target can contain a password.
var passwordTemplates = []string{
	"postgres://u:%s@db", "postgresql+asyncpg://:%s@db:1/app?a=b", "mysql://u:%s@db:1/app", "redis://:%s@db/0", "https://u:%s@db/path",
	"tcp://u:%s@db:1", "dns://u:%s@db", "x://u:%s@db", "u:%s@db:1", "amqp://u:%s@a,b/vhost", "unix://:%s@/run/s", "file://u:%s@db/path",
	"u:%s@tcp(db:1)/app?a=b", "u:%s@/app", "mysql://u:%s@tcp(db)/app", "jdbc:sqlserver://db;user=u;password=%s",
	"jdbc:postgresql://db/app?user=u&password=%s", "mysql://db:1?password=%s", "redis://db/0?password=%s", "unix:///run/s?password=%s",
	"postgres://db/app&password=%s", "mysql://db/app?user=u;password=%s", "http://db/?token=%s", "mongodb://db/?password=%s",
	"jdbc:mysql://u:%s@[a,b]/app", "jdbc:mysql://address=(host=db)(password=%s)/app", "jdbc:mysql://(host=db,password=%s)",
	"host=db password=%s", "host=db password='%s' dbname=app", "Host=db;Password=%s",
}

// nextParameterPattern matches text that ends a password and validly starts another parameter.
var nextParameterPattern = regexp.MustCompile(`[&\s',(].*=`)

// findPasswordLeak puts the marker between prefix and suffix in each template.
// It makes no connection, so it checks the name, the parse error, and the
// components that a server's error may quote.
func findPasswordLeak(prefix, suffix string) error {
	for _, template := range passwordTemplates {
		if strings.Contains(template, "=%s") || strings.Contains(template, "='%s") {
			if nextParameterPattern.MatchString(prefix) {
				continue
			}
		}
		text := fmt.Sprintf(template, prefix+passwordMarker+suffix)
		targets, err := parseTargets(text)
		shown := fmt.Sprint(joinNames(targets), err)
		if parsed, dsnErr := dsn.Parse(text); err == nil && dsnErr == nil {
			for _, d := range parsed {
				if user, _ := d.GetCredentials(); d.Protocol == dsn.Postgres || d.Protocol == dsn.MySQL {
					shown += " " + user + " " + d.GetDatabase()
				}
			}
		}
		if strings.Contains(shown, passwordMarker) {
			return errors.New(text + " is shown as " + shown)
		}
	}
	return nil
}

func TestNoPasswordIsShown(t *testing.T) {
	fragments := append(strings.Split(`1a:/?#@%&=,; []()\'"é`, ""), "://", "tcp(", "%2F")
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(fragments), 0, 4), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		if err := findPasswordLeak(text.Draw(t, "prefix"), text.Draw(t, "suffix")); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzPassword(f *testing.F) {
	for _, seed := range []string{"", "a@", "1/", "1?x=", "a#", "%", "a b", "[", "1,", "@/", "@tcp(", "://", ";amqp://", "password="} {
		f.Add(seed, "")
		f.Add("", seed)
	}
	f.Fuzz(func(t *testing.T, prefix, suffix string) {
		if strings.Contains(prefix+suffix, passwordMarker) || strings.Contains(prefix+suffix, "/dev") {
			t.Skip("the marker must be unique, and a parameter must not name a device")
		}
		if err := findPasswordLeak(prefix, suffix); err != nil {
			t.Error(err)
		}
	})
}
