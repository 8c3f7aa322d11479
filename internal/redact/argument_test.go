package redact_test

import (
	"testing"

	"github.com/bide/bide/internal/redact"
)

func TestShortenArgument(t *testing.T) {
	for argument, expected := range map[string]string{
		"make": "make", "": "", "./run.sh\r": "./run.sh\r", "TOKEN=s3cret": "TOKEN=…", "A=https://s3cret": "A=…",
		`curl -H "Authorization: s3cret"`: "curl …", "curl\ts3cret": "curl …", "https://u:s3cret@host/?a=b": "https://…",
		"u:s3cret@tcp(db)/app": "u:…", "u:s3cret=a b@/app": "u:…", "git@host:path": "git@host:path", "ssh a:b@host": "ssh …",
	} {
		if actual := redact.ShortenArgument(argument); actual != expected {
			t.Errorf("ShortenArgument(%q) = %q, expected %q", argument, actual, expected)
		}
	}
}
