package redact

import (
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
)

var (
	userinfoPattern = lazyregexp.New(`[^\s:/]*:(?://[^\s:]*:)?(\S+)@`)

	// namedValuePattern matches name=value, "--name value" and "Name: [scheme] value".
	namedValuePattern = lazyregexp.New(`(?i)^(?:[\w-]+(?:=|: *(?:bearer +|basic +)?)|-[\w-]+ +)(?:'([^']*)'|"([^"]*)"|([^\s'"&;]+))`)
	wordStartPattern  = lazyregexp.New(`[\w-]+`)
)

// CollectCommandSecrets returns the credentials that a shell script may print:
// passwords in URLs, and values whose names [IsSecretName] accepts, in script
// and in environment, a list of NAME=VALUE.
func CollectCommandSecrets(script string, environment []string) Secrets {
	secrets := collectEmbeddedSecrets(script)
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		if IsSecretName(name) && name != "PWD" && name != "OLDPWD" {
			secrets = append(secrets, value)
		}
		secrets = append(secrets, collectEmbeddedSecrets(value)...)
	}
	return secrets
}

func collectEmbeddedSecrets(text string) (secrets Secrets) {
	for _, match := range userinfoPattern().FindAllStringSubmatch(text, -1) {
		secrets = append(secrets, match[1])
	}
	for _, word := range wordStartPattern().FindAllStringIndex(text, -1) {
		if IsSecretName(text[word[0]:word[1]]) {
			if match := namedValuePattern().FindStringSubmatch(text[word[0]:]); match != nil {
				secrets = append(secrets, strings.Join(match[1:], ""))
			}
		}
	}
	return secrets
}
