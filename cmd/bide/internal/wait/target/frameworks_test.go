package target_test

import (
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"

	"github.com/bide/bide/internal/testserver"
)

// specialPassword has characters that URLs reserve but drivers accept.
const specialPassword = "s3cret[é]!$*"

// frameworkTargets lists, by server and by the framework whose format it is,
// strings that must be ready with the right {password} and not with a wrong one.
var frameworkTargets = map[string]map[string][]string{
	"postgres": {
		"Django": {
			"postgis://app:{password}@{address}/postgres", "pgsql://app:{password}@{address}/postgres?conn_max_age=600",
			"psql://app:{password}@{escapedDirectory}:{port}/postgres", "postgres://app:{password}@/{directory}/postgres?port={port}",
			"postgres://app:{password}@{address}/postgres?options=-c%20search_path%3Dapp",
		},
		"Rails": {"postgresql://app:{password}@{address}/postgres?pool=5&encoding=unicode&prepared_statements=false"},
		"SQLAlchemy": {
			"postgresql+psycopg2://app:{password}@/postgres?host={closedAddress}&host={address}",
			"postgresql+psycopg://app:{password}@/postgres?host={directory}&port={port}",
			"postgresql+asyncpg://app:{password}@{address}/postgres?ssl=require&prepared_statement_cache_size=0",
			"postgresql+pg8000://app:{password}@/postgres?unix_sock={directory}/.s.PGSQL.{port}",
		},
		"Spring": {
			"jdbc:postgresql://{address}/postgres?user=app&password={password}&currentSchema=app&ApplicationName=a+b",
			"jdbc:postgresql://{closedAddress},{address}/postgres?user=app&password={password}&targetServerType=primary",
			"jdbc:postgresql://{address}/postgres?user=app&password={password}&ssl=true&sslrootcert={ca}",
			"jdbc:postgresql://{address}/postgres?user=app&password={password}&ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
			"r2dbc:pool:postgresql://app:{password}@{address}/postgres?sslMode=REQUIRE",
		},
		"Prisma": {
			"postgresql://app:{password}@{address}/postgres?schema=public&connection_limit=5&pgbouncer=true&connect_timeout=30",
			"postgresql://app:{password}@{address}/postgres?sslmode=require&sslaccept=strict&sslcert={ca}",
			"postgresql://app:{password}@localhost:{port}/postgres?host={directory}",
		},
		"node-postgres": {"postgres://app:{password}@{address}/postgres?sslmode=no-verify"},
		"Ecto":          {"ecto://app:{password}@{address}/postgres?ssl=true&pool_size=10", "ecto://app:{password}@localhost:{port}/postgres?socket_dir={directory}"},
		"Celery":        {"db+postgresql://app:{password}@{address}/postgres"},
		"Go": {
			"host=127.0.0.1 port={port} user=app password={password} dbname=postgres sslmode=disable TimeZone=Asia/Shanghai",
			"host=localhost hostaddr = 127.0.0.1 port={port} user=app password='{password}' dbname=postgres sslmode=verify-full sslrootcert={ca}",
			"pgx5://app:{password}@{address}/postgres?pool_max_conns=10&x-migrations-table=m",
		},
	},
	"mysql": {
		"Django": {"mysqlgis://app:{password}@{address}/mysql", "mysql://app:{password}@{escapedDirectory}%2Fsocket/mysql", "mysql://app:{password}@{address}/mysql?ssl-ca={ca}"},
		"Rails": {
			"mysql2://app:{password}@{address}/mysql?encoding=utf8mb4&sslca={ca}&sslverify=true", "trilogy://app:{password}@{address}/mysql?ssl_mode=required",
			"trilogy://app:{password}@{address}/mysql?ssl_mode=SSL_MODE_REQUIRED", "mysql2://{closedAddress}/mysql?host=127.0.0.1&port={port}&username=app&password={password}",
		},
		"SQLAlchemy": {
			"mysql+pymysql://app:{password}@{address}/mysql?ssl_ca={ca}&ssl_cert={ca}&ssl_key={key}&ssl_check_hostname=false",
			"mariadb+mysqldb://app:{password}@/mysql?unix_socket={directory}/socket&charset=utf8mb4",
		},
		"Spring": {
			"jdbc:mysql://{address}/mysql?user=app&password={password}&useSSL=false&allowPublicKeyRetrieval=true&serverTimezone=UTC",
			"jdbc:mysql://{address}/mysql?user=app&password={password}&sslMode=REQUIRED&sessionVariables=a=1;b=2",
			"jdbc:mysql://address=(protocol=tcp)(host=127.0.0.1)(port={port})/mysql?user=app&password={password}",
			"jdbc:mysql://(host=127.0.0.1,port={port},user=app,password={password})/mysql",
			"jdbc:mysql:loadbalance://app:{password}@[{address},{address}]/mysql",
			"jdbc:mysql://{address}/absent?user=app&password={password}&createDatabaseIfNotExist=true",
			"r2dbcs:mysql://app:{password}@{address}/mysql?sslCa={ca}",
			"jdbc:mariadb://{address}/mysql?user=app&password={password}&sslMode=verify-full&serverSslCert={ca}",
		},
		"Prisma": {
			"mysql://app:{password}@{address}/mysql?sslaccept=strict&sslcert={ca}", "mysql://app:{password}@{address}/mysql?sslaccept=accept_invalid_certs",
			"mysql://app:{password}@localhost/mysql?socket=({directory}/socket)",
		},
		"node-mysql2": {`mysql://app:{password}@{address}/mysql?ssl={"rejectUnauthorized":false}`},
		"Celery":      {"db+mysql://app:{password}@{address}/mysql"},
		"Go": {
			"app:{password}@tcp({address})/mysql?parseTime=True&loc=Europe%2FParis&tls=skip-verify", "app:{password}@unix({directory}/socket)/",
			"mysql://app:{password}@tcp({address})/mysql?multiStatements=true",
		},
	},
	"redis": {
		"Django":  {"rediscache://app:{password}@{address}/1?client_class=django_redis.client.DefaultClient", "unix://app@{directory}/socket?db=1&password={password}", "rediscache://app:{password}@{directory}/socket:1"},
		"Sidekiq": {"redis://app:{password}@{address}/0/namespace", "redis://app:{password}@{address}/1"},
		"Celery": {
			"redis+socket://app:{password}@{directory}/socket?virtual_host=1", "rediss://app:{password}@{tlsAddress}/0?ssl_cert_reqs=CERT_NONE",
			"rediss://app:{password}@{tlsAddress}/0?ssl_cert_reqs=required&ssl_ca_certs={ca}&ssl_certfile={ca}&ssl_keyfile={key}",
		},
		"Go": {"unix://{directory}/socket?username=app&password={password}", "redis://app:{password}@{address}/3?dial_timeout=3&db=1&protocol=3", "rediss://app:{password}@{tlsAddress}?skip_verify=true"},
	},
}

// startServers returns servers on which the user "app" has specialPassword.
func startServers(t *testing.T) map[string]*testserver.Server {
	postgres, mariaDB, redisServer := testserver.Use(t, testserver.Postgres, "fsync=off"), testserver.Use(t, testserver.MariaDB), testserver.Use(t, testserver.Redis)
	requireNoError(t, postgres.Run("psql", postgres.URL, "-c", "CREATE USER app PASSWORD '"+specialPassword+"'"))
	db, err := sql.Open("mysql", validLogin+"tcp("+mariaDB.Addr+")/")
	requireNoError(t, err)
	defer db.Close()
	_, err = db.Exec("CREATE USER app@localhost IDENTIFIED BY '" + specialPassword + "', app@'%' IDENTIFIED BY '" + specialPassword + "'")
	requireNoError(t, err)
	_, err = db.Exec("INSERT INTO mysql.db (Host, Db, User, Select_priv) VALUES ('%', 'mysql', 'app', 'Y')")
	requireNoError(t, err)
	_, err = db.Exec("FLUSH PRIVILEGES")
	requireNoError(t, err)
	conn, err := redis.DialURL(redisServer.URL)
	requireNoError(t, err)
	defer conn.Close()
	_, err = conn.Do("ACL", "SETUSER", "app", "on", ">"+specialPassword, "~*", "+@all")
	requireNoError(t, err)
	return map[string]*testserver.Server{"postgres": postgres, "mysql": mariaDB, "redis": redisServer}
}

var loginErrors = map[string]string{"postgres": "password authentication failed", "mysql": "Access denied", "redis": "WRONGPASS"}

func TestApplicationSettings(t *testing.T) {
	servers := startServers(t)
	closedAddress, err := testserver.FreeAddr()
	requireNoError(t, err)
	expandText := func(text string, s *testserver.Server, password string) string {
		_, port, _ := strings.Cut(s.Addr, ":")
		return strings.NewReplacer("{password}", password, "{address}", s.Addr, "{port}", port, "{tlsAddress}", s.TLSAddr, "{closedAddress}", closedAddress,
			"{directory}", s.Dir, "{escapedDirectory}", url.PathEscape(s.Dir), "{ca}", s.CAFile, "{key}", s.KeyFile).Replace(text)
	}

	for kind, frameworks := range frameworkTargets {
		for framework, texts := range frameworks {
			t.Run(kind+"/"+framework, func(t *testing.T) {
				for _, text := range texts {
					assertProbe(t, nil, expandText(text, servers[kind], specialPassword), "ready")
					assertProbe(t, nil, expandText(text, servers[kind], "s3cret-wrong"), loginErrors[kind])
				}
			})
		}
	}

	t.Run("parameters are honoured", func(t *testing.T) {
		otherCA := "=" + servers["redis"].CAFile
		for _, c := range []struct{ kind, text, expected string }{
			{"postgres", "jdbc:postgresql://{address}/postgres?user=app&password={password}&ssl=true", "unknown authority"},
			{"postgres", "postgresql://app:{password}@{address}/postgres?sslaccept=strict&sslcert" + otherCA, "unknown authority"},
			{"postgres", "host=127.0.0.1 port={port} user=app password={password} dbname=absent", `"absent" does not exist`},
			{"mysql", "mysql://app:{password}@{address}?ssl-ca" + otherCA, "unknown authority"},
			{"mysql", "jdbc:mysql://{address}?user=app&password={password}&verifyServerCertificate=true", "unknown authority"},
			{"mysql", "mysql2://app:{password}@{address}?sslverify=true", "unknown authority"},
			{"mysql", "r2dbcs:mysql://app:{password}@{address}", "unknown authority"},
			{"mysql", "mysql2://app:{password}@{address}?database=a+b", "to database 'a+b'"},
			{"mysql", "postgres://{address}", "not in the PostgreSQL protocol"},
			{"mysql", "app:{password}@tcp({address})/absent", "to database 'absent'"},
			{"redis", "redis://app:{password}@{address}/99/namespace", "out of range"},
			{"redis", "redis+socket://app:{password}@{directory}/socket?virtual_host=99", "out of range"},
			{"redis", "rediss://app:{password}@{tlsAddress}?ssl_cert_reqs=required", "unknown authority"},
		} {
			assertProbe(t, nil, expandText(c.text, servers[c.kind], specialPassword), c.expected)
		}
	})

	for _, c := range []struct {
		kind, text         string
		environment, files map[string]string
	}{
		{"postgres", "postgres://{address}/postgres", map[string]string{"PGUSER": "app", "PGPASSWORD": "{password}"}, nil},
		{"postgres", "postgres://{address}/postgres", map[string]string{"PGUSER": "app"}, map[string]string{".pgpass": "*:*:*:*:{password}"}},
		{"postgres", "service=app", nil, map[string]string{".pg_service.conf": "[app]\nhost=127.0.0.1\nport={port}\ndbname=postgres\nuser=app\npassword={password}"}},
		{"mysql", "mysql://app@{address}", map[string]string{"MYSQL_PWD": "{password}"}, nil},
		{"mysql", "mysql://{address}", nil, map[string]string{".my.cnf": "[client]\r\nuser = app # comment\r\npassword = \"{password}\"\r\n[mysqld]\r\nuser=mysql"}},
		{"redis", "redis://app:@{address}", map[string]string{"REDISCLI_AUTH": "{password}"}, nil},
	} {
		t.Run("credentials for "+c.text, func(t *testing.T) {
			home := t.TempDir()
			t.Setenv("HOME", home)
			for password, expected := range map[string]string{specialPassword: "ready", "s3cret-wrong": loginErrors[c.kind]} {
				for name, value := range c.environment {
					t.Setenv(name, expandText(value, servers[c.kind], password))
				}
				for name, text := range c.files {
					requireNoError(t, os.WriteFile(filepath.Join(home, name), []byte(expandText(text, servers[c.kind], password)), 0o600))
				}
				assertProbe(t, nil, expandText(c.text, servers[c.kind], password), expected)
			}
		})
	}
}
