package dsn

import (
	"strings"

	"github.com/bide/bide/internal/lazyregexp"
)

// A Protocol determines how a DSN is checked.
type Protocol uint8

// The protocols. TCP stands for every server of which only the port is checked.
const (
	TCP Protocol = iota + 1
	HTTP
	DNS
	Postgres
	MySQL
	Redis
)

type schemeInfo struct {
	protocol    Protocol
	defaultPort string // only for TCP
}

var schemes = func() map[string]schemeInfo {
	table := map[string]schemeInfo{}
	for names, info := range map[string]schemeInfo{
		"tcp":        {protocol: TCP},
		"http https": {protocol: HTTP},
		"dns":        {protocol: DNS},

		"postgres postgresql postgis pgsql psql pgx pgx5 ecto cockroach cockroachdb timescale timescalegis": {protocol: Postgres},
		"mysql mysql2 mariadb trilogy mysqlgis mysql-connector":                                             {protocol: MySQL},
		"redis rediss valkey valkeys rediscache redis+socket redis+unix unix":                               {protocol: Redis},

		"amqp pyamqp librabbitmq":                {TCP, "5672"},
		"amqps":                                  {TCP, "5671"},
		"mongodb":                                {TCP, "27017"},
		"kafka plaintext":                        {TCP, "9092"},
		"nats":                                   {TCP, "4222"},
		"mqtt":                                   {TCP, "1883"},
		"mqtts":                                  {TCP, "8883"},
		"memcache memcached pymemcache pylibmc":  {TCP, "11211"},
		"sentinel redis+sentinel redis-sentinel": {TCP, "26379"},
		"mssql sqlserver":                        {TCP, "1433"},
		"oracle":                                 {TCP, "1521"},
		"cassandra":                              {TCP, "9042"},
		"elasticsearch":                          {TCP, "9200"},
		"bolt neo4j":                             {TCP, "7687"},
		"ldap":                                   {TCP, "389"},
		"ldaps":                                  {TCP, "636"},
		"smtp":                                   {TCP, "25"},
		"smtps":                                  {TCP, "465"},
	} {
		for name := range strings.FieldsSeq(names) {
			table[name] = info
		}
	}
	return table
}()

var (
	// schemePattern matches a scheme with its "://". JDBC and R2DBC nest schemes,
	// as in jdbc:mysql:replication, and JDBC allows jdbc:postgresql:database.
	schemePattern = lazyregexp.New(`(?i)^(?:((?:(?:jdbc|r2dbcs?)(?::[a-z0-9+-]+)+)|[a-z0-9+._-]+)://|(jdbc:postgresql):/?)`)

	// wrapperPattern matches the prefixes of JDBC, R2DBC and Celery.
	wrapperPattern = lazyregexp.New(`^(jdbc:|r2dbcs?:(pool:|proxy:)*|(db|sqla|cache)\+)`)
)

func cutScheme(text string) (scheme, rest string, found bool) {
	match := schemePattern().FindStringSubmatch(text)
	if match == nil {
		return "", text, false
	}
	rest = text[len(match[0]):]
	if match[2] != "" {
		rest = "localhost/" + rest
	}
	return strings.ToLower(match[1] + match[2]), rest, true
}

func lookUpScheme(scheme string) (schemeInfo, bool) {
	scheme, _, _ = strings.Cut(wrapperPattern().ReplaceAllString(scheme, ""), ":")
	if info, found := schemes[scheme]; found {
		return info, true
	}
	// SQLAlchemy appends a driver name. After other schemes, a suffix such as
	// +srv or +tls changes the address or the protocol.
	dialect, _, _ := strings.Cut(scheme, "+")
	if info := schemes[dialect]; info.protocol == Postgres || info.protocol == MySQL || dialect == "mssql" || dialect == "oracle" {
		return info, true
	}
	return schemeInfo{}, false
}
