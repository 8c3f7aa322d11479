package durable

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"

	"github.com/bide/bide/internal/redact"
)

const (
	postgresWorkerPoolSize = 9
	postgresUserPoolSize   = 10
	readPoolSize           = 2
	connectTimeout         = 10 * time.Second

	// SQLSTATE codes.
	uniqueViolation     = "23505"
	readOnlyTransaction = "25006"
)

// searchIndexes are River's indexes on the contents of a job's JSON. Nothing
// here searches that, and maintaining them costs a quarter of the throughput.
var searchIndexes = []string{"river_job_args_index", "river_job_metadata_index"}

// The trigger is described at fenceKey. It removes the token, so that a result
// is rejected if River sends it again because the reply was lost. The new tables
// get the privileges that river_job has.
const postgresMigrationSQL = `
	DROP INDEX IF EXISTS {schema}.river_job_args_index, {schema}.river_job_metadata_index;
	CREATE TABLE {schema}.bide_lease (job_id bigint PRIMARY KEY, expires_at timestamptz NOT NULL);
	CREATE TABLE {schema}.bide_args (job_id bigint PRIMARY KEY REFERENCES {schema}.river_job ON DELETE CASCADE, args bytea NOT NULL);
	CREATE TABLE {schema}.bide_schema (version integer PRIMARY KEY);
	INSERT INTO {schema}.bide_schema VALUES (2);

	CREATE FUNCTION {schema}.bide_fence() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF OLD.state <> 'running' OR OLD.attempted_at <> (NEW.metadata ->> 'bide_fence')::timestamptz THEN
			RETURN NULL;
		END IF;
		NEW.metadata := NEW.metadata - 'bide_fence';
		RETURN NEW;
	END $$;
	CREATE TRIGGER bide_fence BEFORE UPDATE OF metadata ON {schema}.river_job
		FOR EACH ROW WHEN (NEW.metadata ? 'bide_fence') EXECUTE FUNCTION {schema}.bide_fence();

	DO $$ DECLARE acl record; BEGIN
		FOR acl IN SELECT a.* FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) AS a
			WHERE oid = '{schema}.river_job'::regclass
		LOOP
			EXECUTE format('GRANT %s ON {schema}.bide_lease, {schema}.bide_args, {schema}.bide_schema TO %s',
				acl.privilege_type, CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END);
		END LOOP;
	END $$`

func newPostgresDialect(schema string) *strings.Replacer {
	const selectIDs = "SELECT json_array_elements_text($1::text::json)::bigint AS id"
	const selectTasks = "SELECT json_array_elements_text($1::text::json) AS name"
	return strings.NewReplacer(
		"{schema}", schema+".",
		"{now}", "now()",
		"{now+$2}", "now() + make_interval(secs => $2)",
		"{select ids}", selectIDs,
		"{in ids}", "= ANY(ARRAY("+selectIDs+"))",
		"{select tasks}", selectTasks,
		"{in tasks}", "= ANY(ARRAY("+selectTasks+"))",
		"{no index}", "",
		"{skip locked}", "FOR UPDATE SKIP LOCKED",
		"{set record $2}", "jsonb_set(metadata, '{bide}', $2::text::jsonb)",
		"{attempted at $3}", "attempted_at = $3::text::timestamptz",
		"{append $4}", "array_append(errors, $4::text::jsonb)",
		"{remove record}", "metadata - 'bide'",
		"{has table $1}", "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = '"+schema+"' AND tablename = $1)",
		// CREATE SCHEMA IF NOT EXISTS would require the CREATE privilege even if it exists.
		"{lock schema}", fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d);
			DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '%[2]s') THEN CREATE SCHEMA %[2]s; END IF; END $$`, applicationID, schema),
		"{migrate to 2}", strings.ReplaceAll(postgresMigrationSQL, "{schema}", schema),
	)
}

// openPostgres takes what follows "postgres://".
func openPostgres(ctx context.Context, address string) (*database, error) {
	config, err := parsePostgresAddress(address)
	if err != nil {
		return nil, err
	}
	isUsable := detectFailover(config.ConnConfig)
	config.MaxConns, config.MaxConnIdleTime = postgresWorkerPoolSize, time.Minute
	config.PrepareConn = func(_ context.Context, conn *pgx.Conn) (bool, error) { return isUsable(conn), nil }
	pgxPool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	db := &database{
		workerPool: stdlib.OpenDBFromPool(pgxPool), pgxPool: pgxPool, maxWriters: postgresWorkerPoolSize - 2,
		readPool:  openPostgresPool(config.ConnConfig, readPoolSize, isUsable),
		userPool:  openPostgresPool(config.ConnConfig, postgresUserPoolSize, isUsable),
		newDriver: func(pool *sql.DB) riverdriver.Driver[*sql.Tx] { return riverdatabasesql.New(pool) },
	}
	if db.schema, err = chooseSchema(ctx, db.workerPool); err == nil {
		db.dialect = newPostgresDialect(db.schema)
		err = db.migrateSchema(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.closePools())
	}
	return db, nil
}

// chooseSchema returns the store's schema, which it shares with no other River:
// whichever client was the leader would discard the other's running jobs. A
// schema named after a role is first in that role's default search_path, so it
// would shadow the application's own River tables.
func chooseSchema(ctx context.Context, pool *sql.DB) (string, error) {
	var needsOtherName, isShadowing bool
	err := pool.QueryRowContext(ctx, `SELECT
		to_regnamespace('bide_jobs') IS NOT NULL OR to_regrole('bide') IS NOT NULL
			AND NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'bide' AND tablename = 'river_migration'),
		current_schema() IS NOT DISTINCT FROM 'bide' AND EXISTS (SELECT FROM pg_tables
			WHERE tablename = 'river_job' AND schemaname <> 'bide' AND schemaname = ANY(current_schemas(false)))`).Scan(&needsOtherName, &isShadowing)
	switch {
	case err != nil:
		return "", err
	case needsOtherName:
		return "bide_jobs", nil
	case isShadowing:
		return "", errors.New(`the schema "bide" is first in this role's search_path, where it shadows another river_job table: ` +
			`move it, as with ALTER ROLE bide SET search_path = public, bide`)
	}
	return "bide", nil
}

// detectFailover returns a check that fails for every open connection once one of
// them has found the server read-only, as the old primary is after a failover.
func detectFailover(config *pgx.ConnConfig) (isUsable func(*pgx.Conn) bool) {
	var generation atomic.Int64
	onPgError := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
		if err.Code == readOnlyTransaction {
			generation.Add(1)
		}
		return onPgError(conn, err)
	}
	config.AfterConnect = func(_ context.Context, conn *pgconn.PgConn) error {
		conn.CustomData()["generation"] = generation.Load()
		return nil
	}
	return func(conn *pgx.Conn) bool {
		connGeneration, _ := conn.PgConn().CustomData()["generation"].(int64)
		if conn.PgConn().ParameterStatus("default_transaction_read_only") == "on" { // no write need have failed
			generation.CompareAndSwap(connGeneration, connGeneration+1)
		}
		return connGeneration == generation.Load()
	}
}

func openPostgresPool(config *pgx.ConnConfig, size int, isUsable func(*pgx.Conn) bool) *sql.DB {
	pool := stdlib.OpenDB(*config, stdlib.OptionResetSession(func(_ context.Context, conn *pgx.Conn) error {
		if !isUsable(conn) {
			return driver.ErrBadConn
		}
		return nil
	}))
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	pool.SetConnMaxIdleTime(time.Minute)
	return pool
}

var errBadURL = errors.New("the URL (not shown: it may contain a password) is malformed: " +
	"expected postgres://user:password@host:port/database?key=value, with any of @ / ? & % and spaces in a value percent-encoded")

func parsePostgresAddress(address string) (*pgxpool.Config, error) {
	if redact.HasMisplacedPassword(address) {
		return nil, errBadURL
	}
	address = "postgres://" + address
	poolConfig, err := pgxpool.ParseConfig(address)
	if err != nil {
		// err contains the whole URL. Get the cause from a URL without passwords.
		parsed, err := url.Parse(address)
		if err != nil {
			return nil, errBadURL
		}
		_, err = pgxpool.ParseConfig(redact.RemovePasswords(parsed).String())
		return nil, cmp.Or(err, errBadURL)
	}
	config := poolConfig.ConnConfig
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if !strings.Contains(address, "default_query_exec_mode=") {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // PgBouncer can lose a named prepared statement
	}
	return poolConfig, nil
}

func getPostgresCode(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
