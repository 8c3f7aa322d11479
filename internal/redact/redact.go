// Package redact removes the secrets in URLs and headers from error messages.
//
// A URL's secrets are its password and query, and a username that has no
// password, which is a token. An HTTP path may be one too, as in a webhook.
package redact

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// Mask replaces a secret in redacted text.
const Mask = "***"

// minSubstringLength is the length from which a secret is masked inside a
// word too. Masking the password "p" everywhere would make text unreadable.
const minSubstringLength = 6

// Secrets lists strings that must not appear in a message. Empty strings are ignored.
type Secrets []string

// CollectSecrets returns u's password, its raw query, and the values of query
// parameters whose names [IsSecretName] accepts, each decoded and as sent. In
// an HTTP or Redis URL, a username without a password counts as the password.
func CollectSecrets(u *url.URL) Secrets {
	if u == nil {
		return nil
	}
	secrets := Secrets{u.RawQuery}
	if u.User != nil {
		username := u.User.Username()
		password, _ := u.User.Password()
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(username+":"+password))) // HTTP Basic
		if password == "" && slices.Contains([]string{"http", "https", "redis", "rediss"}, u.Scheme) {
			password = username
		}
		secrets = append(secrets, password, url.User(password).String())
	}
	for parameter := range strings.SplitSeq(u.RawQuery, "&") {
		if name, value, _ := strings.Cut(parameter, "="); IsSecretName(name) {
			decoded, _ := url.QueryUnescape(value)
			secrets = append(secrets, value, decoded)
		}
	}
	return secrets
}

// IsSecretName reports whether a parameter or header with this name is likely
// to contain a credential.
func IsSecretName(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"pass", "pwd", "secret", "token", "key", "auth", "sig", "credential", "cookie"},
		func(part string) bool { return strings.Contains(name, part) })
}

// RedactText replaces each occurrence of a secret in text with [Mask].
// Overlapping occurrences share one mask. A secret shorter than six bytes is
// replaced only where no letter or digit adjoins it.
//
// Remove control characters first and truncate afterwards: the reverse order
// can reassemble a secret, or leave its prefix.
func (s Secrets) RedactText(text string) string {
	masked := make([]bool, len(text))
	for _, secret := range s {
		for start, maskedEnd := 0, 0; secret != ""; start++ {
			offset := strings.Index(text[start:], secret)
			if offset < 0 {
				break
			}
			start += offset
			end := start + len(secret)
			if len(secret) < minSubstringLength && (isAlphanumeric(text, start-1) || isAlphanumeric(text, end)) {
				continue
			}
			for maskedEnd = max(maskedEnd, start); maskedEnd < end; maskedEnd++ {
				masked[maskedEnd] = true
			}
		}
	}
	var redacted strings.Builder
	for i := range len(text) {
		if !masked[i] {
			redacted.WriteByte(text[i])
		} else if i == 0 || !masked[i-1] {
			redacted.WriteString(Mask)
		}
	}
	return redacted.String()
}

func isAlphanumeric(text string, index int) bool {
	if index < 0 || index >= len(text) || text[index] > unicode.MaxASCII {
		return false
	}
	return unicode.IsLetter(rune(text[index])) || unicode.IsDigit(rune(text[index]))
}

// RedactError returns an error that wraps err and whose message is redacted
// by [Secrets.RedactText], or err itself if its message contains no secret.
func (s Secrets) RedactError(err error) error {
	if err == nil {
		return nil
	}
	return replaceMessage(err, s.RedactText(err.Error()))
}

// SanitizeRequestError removes the path, query and password of u, which may be
// nil, from the message of err, the error of an HTTP request to u. An
// http.Client quotes them, and so does net/http when a server echoes the request.
// The result matches whatever err matches, except an outermost *url.Error.
func SanitizeRequestError(err error, u *url.URL) error {
	if urlErr, ok := err.(*url.Error); ok { //nolint:errorlint // an outer wrapper may carry a mark
		err = urlErr.Err
	}
	if err == nil || u == nil {
		return err
	}
	message := err.Error()
	if uri, replacement := u.RequestURI(), "/…"; uri != "/" {
		if u.RawQuery == "" { // a short path alone could be part of any word, as of "net/http"
			uri, replacement = uri+`"`, replacement+`"`
		}
		message = strings.ReplaceAll(message, uri, replacement)
	}
	return replaceMessage(err, CollectSecrets(u).RedactText(message))
}

func replaceMessage(err error, message string) error {
	if message == err.Error() {
		return err
	}
	return &redactedError{message, err}
}

type redactedError struct {
	message string
	err     error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.err }
