package dsn

import (
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
)

const (
	jdbcProperties = `\([^()@&#?]*\)`
	jdbcHost       = `(?:address=)?(?:` + jdbcProperties + `)+|(?:\[[[:xdigit:]:.]+\]|[\w.-]+)(?::\d+)?`
	jdbcHostList   = `(?:` + jdbcHost + `)(?:, *(?:` + jdbcHost + `))*`
)

var (
	jdbcHostPattern = lazyregexp.New(jdbcHost)

	// jdbcAddressPattern captures the userinfo, the hosts without or with
	// brackets, the path and the query.
	jdbcAddressPattern = lazyregexp.New(`^([^@/?#]*@)?(?:(` + jdbcHostList + `)|\[(` + jdbcHostList + `)\])(/[^?()]*)?(?:\?([^()]*))?$`)

	jdbcPropertySeparators = strings.NewReplacer(")(", "&", ",", "&", " ", "")
)

// splitJDBCHosts returns a URL for each host in Connector/J's forms
// address=(host=a)(port=1), (host=a,port=1) and [a:1,b:2]. A host's properties
// become parameters. rest is what follows "scheme://" in text.
func splitJDBCHosts(text, scheme, rest string) (urls []string) {
	match := jdbcAddressPattern().FindStringSubmatch(rest)
	if match == nil {
		return []string{text}
	}
	userinfo, hosts, path, query := match[1], match[2]+match[3], match[4], match[5]
	for _, host := range jdbcHostPattern().FindAllString(hosts, -1) {
		parameters := query
		if _, properties, ok := strings.Cut(host, "("); ok {
			host, parameters = "", query+"&"+jdbcPropertySeparators.Replace(strings.TrimSuffix(properties, ")"))
		}
		urls = append(urls, scheme+"://"+userinfo+host+path+"?"+parameters)
	}
	return urls
}
