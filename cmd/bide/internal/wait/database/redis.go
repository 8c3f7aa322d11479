package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gomodule/redigo/redis"

	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/probe"
)

type redisConfig struct {
	network, address  string
	user, password    string
	isPasswordFromEnv bool
	database          uint64
	tls               *tls.Config
}

// NewRedisChecker checks Redis or Valkey. tlsFlags comes from the command line.
func NewRedisChecker(d *dsn.DSN, tlsFlags *tls.Config) (_ Checker, err error) {
	var c redisConfig
	socket, database := splitRedisPath(d)
	c.network, c.address = getAddress(d.Hosts[0], socket, "6379")
	if c.database, err = strconv.ParseUint(cmp.Or(d.Parameters.GetValue("db", "virtual_host", "database"), database, "0"), 10, 31); err != nil {
		return Checker{}, errors.New("the path must be a database number")
	}
	c.user, c.password = d.GetCredentials()
	if _, hasPassword := d.URL.User.Password(); !hasPassword && c.password == "" && c.user == d.URL.User.Username() {
		c.user, c.password = "", c.user // as redis-cli reads "redis://secret@host"
	}
	if c.password == "" {
		c.password = cmp.Or(os.Getenv("VALKEYCLI_AUTH"), os.Getenv("REDISCLI_AUTH"))
		c.isPasswordFromEnv = c.password != ""
	}
	files, err := getTLSFiles(d.Parameters, tlsFlags, "")
	if err != nil {
		return Checker{}, err
	}
	if c.tls, err = newTLSConfig(getRedisTLSMode(d), files, tlsFlags); err != nil {
		return Checker{}, err
	}
	return Checker{Password: c.password, Check: newCheck("Redis", c.runProbe)}, nil
}

// socketPathPattern matches a path with django-environ's optional database suffix.
var socketPathPattern = lazyregexp.New(`^(/.*?[^/\d].*?)(?::(\d+))?$`)

func splitRedisPath(d *dsn.DSN) (socket, database string) {
	database, _, _ = strings.Cut(strings.TrimPrefix(d.URL.Path, "/"), "/") // the rest is a key namespace
	_, numberErr := strconv.Atoi(cmp.Or(database, "0"))
	if strings.HasSuffix(d.URL.Scheme, "unix") || strings.HasSuffix(d.URL.Scheme, "socket") {
		return strings.TrimPrefix(d.URL.Host, "localhost") + d.URL.Path, ""
	}
	if match := socketPathPattern().FindStringSubmatch(d.URL.Path); match != nil && numberErr != nil && d.URL.Host == "" {
		return match[1], match[2]
	}
	return "", database
}

func getRedisTLSMode(d *dsn.DSN) tlsMode {
	switch {
	case d.URL.Scheme != "rediss" && d.URL.Scheme != "valkeys" && !hasFlag(d.Parameters, true, "ssl", "tls"):
		return tlsDisable
	case strings.HasSuffix(strings.ToLower(d.Parameters.GetValue("ssl_cert_reqs", "verifyPeer")), "none"), hasFlag(d.Parameters, true, "skip_verify"):
		return tlsRequire
	case hasFlag(d.Parameters, false, "ssl_check_hostname"):
		return tlsVerifyCA
	}
	return tlsVerifyFull
}

func (c *redisConfig) runProbe(ctx context.Context, dialer *probeDialer) error {
	conn, err := redis.DialContext(ctx, c.network, c.address, redis.DialContextFunc(dialer.dialConnection),
		redis.DialUseTLS(c.tls != nil), redis.DialTLSConfig(c.tls), redis.DialTLSHandshakeTimeout(0))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err = c.logIn(conn); err == nil {
		err = queryRedis(conn)
	}
	serverErr, isServerErr := errors.AsType[redis.Error](err)
	switch {
	case !isServerErr:
		return err
	case c.user+c.password == "" && hasRedisCode(err, "NOAUTH", "NOPERM"): // not DENIED, which no login would lift
		return nil
	}
	// A server without AUTH quotes the start of its arguments.
	message, _, _ := strings.Cut(string(serverErr), ", with args")
	if hasRedisCode(err, "WRONGPASS") || message == "ERR invalid password" {
		return probe.MarkRejected(errors.New(message))
	}
	return errors.New(message)
}

// logIn is not left to redigo, which would do it on another goroutine, where a
// panic cannot be recovered.
func (c *redisConfig) logIn(conn redis.Conn) (err error) {
	switch {
	case c.user != "":
		_, err = conn.Do("AUTH", c.user, c.password)
	case c.password != "":
		// redis-cli too continues if the server has no password.
		if _, err = conn.Do("AUTH", c.password); c.isPasswordFromEnv && hasRedisCode(err, "ERR") {
			err = nil
		}
	}
	if err == nil && c.database != 0 {
		_, err = conn.Do("SELECT", c.database)
	}
	return err
}

// queryRedis sends PING, which fails while the server is loading, busy with a
// script, unable to save or cut off from its master. A cluster without all its
// slots, or a proxy without a backend, fails only a command that has a key.
func queryRedis(conn redis.Conn) error {
	if err := errors.Join(conn.Send("PING"), conn.Send("EXISTS", anonymousUser), conn.Flush()); err != nil {
		return err
	}
	_, pingErr := redis.String(conn.Receive())
	if pingErr != nil && !hasRedisCode(pingErr, "NOPERM") {
		return pingErr
	}
	_, err := conn.Receive()
	if pingErr != nil && hasRedisCode(err, "NOPERM") { // which hides LOADING
		_, err = conn.Do("DBSIZE")
	}
	// Another cluster node may have the key, and Sentinel has no keys.
	if hasRedisCode(err, "NOPERM", "MOVED", "ASK", "REDIRECT") || hasRedisCode(err, "ERR") && strings.Contains(err.Error(), "unknown command") {
		return nil
	}
	return err
}

func hasRedisCode(err error, codes ...string) bool {
	serverErr, _ := errors.AsType[redis.Error](err)
	code, _, _ := strings.Cut(string(serverErr), " ")
	return slices.Contains(codes, code)
}
