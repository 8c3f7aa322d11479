package redact_test

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/bide/bide/internal/redact"
)

func parseURL(t *testing.T, text string) *url.URL {
	t.Helper()
	u, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestRedactText(t *testing.T) {
	for _, c := range []struct{ url, text, expected string }{
		{"postgres://app:p@db", "password p for app", "password *** for app"},
		{"postgres://app@db", `role "app" is unknown`, `role "app" is unknown`},
		{"redis://hunter2@db", "AUTHhunter2", "AUTH***"},
		{"https://u:a%2Fb-cde@api", "a/b-cde a%2Fb-cde Basic dTphL2ItY2Rl", "*** *** Basic ***"},
		{"https://api/?page=2&api_key=a+b", "page 2, key a b, ?page=2&api_key=a+b", "page 2, key ***, ?***"},
		{"mysql://u:abcdefg@db?sslpassword=defghij", "<abcdefghij>", "<***>"},
	} {
		if actual := redact.CollectSecrets(parseURL(t, c.url)).RedactText(c.text); actual != c.expected {
			t.Errorf("%s: got %q, expected %q", c.url, actual, c.expected)
		}
	}
}

func TestSanitizeRequestError(t *testing.T) {
	for _, c := range []struct {
		url      string
		err      error
		expected string
	}{
		{"http://api/http", &url.Error{Op: "Get", URL: "http://api/http", Err: io.EOF}, "EOF"},
		{"http://api/http", fmt.Errorf(`net/http: status "/http": %w`, io.EOF), `net/http: status "/…": EOF`},
		{"http://u:hunter2@api/a?b", fmt.Errorf("u:hunter2@api/a?b: %w", io.EOF), "u:***@api/…: EOF"},
	} {
		if err := redact.SanitizeRequestError(c.err, parseURL(t, c.url)); err.Error() != c.expected || !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %v, expected %q wrapping io.EOF", c.url, err, c.expected)
		}
	}
}

func TestHasMisplacedPassword(t *testing.T) {
	for address, expected := range map[string]bool{
		"u:p@db/app?sslmode=disable": false, "db/app?user=u&password=p&sslpassword=p": false, "u:password=@db": false,
		"u:a/b@db": true, "u:a@b@db": true, "db/app&password=p": true, "db?user=u?password=p": true,
		"u;password=p@db": true, "db/app;Pwd = p": true,
	} {
		if actual := redact.HasMisplacedPassword(address); actual != expected {
			t.Errorf("%s: got %v, expected %v", address, actual, expected)
		}
	}
}

func TestMayContainPassword(t *testing.T) {
	for text, expected := range map[string]bool{`C:\a@b\jobs.db`: false, "a@b.db": false, "u:p@db": true, "host=db Password = p": true} {
		if actual := redact.MayContainPassword(text); actual != expected {
			t.Errorf("%s: got %v, expected %v", text, actual, expected)
		}
	}
}

// FuzzPassword appends a marker to an arbitrary password prefix, and searches
// every function's output for it.
func FuzzPassword(f *testing.F) {
	for _, prefix := range []string{"", "a@", "1/", "1?x=", "a#", "%", "a b", "a:", "[", "\n", "1,", "@/", "password=", "é"} {
		f.Add(prefix)
	}
	f.Fuzz(func(t *testing.T, prefix string) {
		const marker = "hunter2"
		if strings.Contains(prefix, marker) {
			t.Skip()
		}
		password := prefix + marker
		var outputs []string

		escaped := &url.URL{Scheme: "https", User: url.UserPassword("u", password), Host: "api", Path: "/x"}
		inQuery := &url.URL{Scheme: "https", Host: "api", RawQuery: url.Values{"password": {password}}.Encode()}
		for _, u := range []*url.URL{escaped, inQuery} {
			err := fmt.Errorf("%s rejected %s", u, password)
			outputs = append(outputs, redact.CollectSecrets(u).RedactError(err).Error(),
				redact.SanitizeRequestError(err, u).Error(), redact.FormatURL(u), redact.RemovePasswords(u).String())
		}

		addresses := []string{"u:" + password + "@db/app"}
		if !strings.Contains(prefix, "&") { // which would start another parameter
			addresses = append(addresses, "db/app?password="+password, "db/app&password="+password)
		}
		for _, address := range addresses {
			if u, err := url.Parse("postgres://" + address); err == nil && !redact.HasMisplacedPassword(address) {
				outputs = append(outputs, redact.FormatURL(u), redact.RemovePasswords(u).String())
			}
		}
		for _, output := range outputs {
			if strings.Contains(output, marker) {
				t.Errorf("password %q appears in %q", password, output)
			}
		}
	})
}

func TestCollectCommandSecrets(t *testing.T) {
	secrets := redact.CollectCommandSecrets(`PGPASSWORD='a 1' check --token b2 -H "Authorization: Bearer c3" https://u:d4@api?key=e5&page=9`,
		[]string{"API_KEY=f6", "DSN=u:g7@tcp(db)/app", "PWD=/srv", "USER=app"})
	if actual, expected := secrets.RedactText("a 1,b2,c3,d4,e5,f6,g7 9 /srv app"), "***,***,***,***,***,***,*** 9 /srv app"; actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}
