package sqlretry

import (
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"
)

// IsRetryable reports whether err proves that a transaction was not committed
// and may succeed if run again: it is a serialization failure, a deadlock, a
// busy SQLite file, or a failure to connect. It is a [bide.Policy.RetryIf] for
// transactions that do not use database/sql, such as pgx's.
//
// It is false for a lost connection and for a timeout, because the error alone
// does not tell whether COMMIT had been sent.
func IsRetryable(err error) bool {
	class := classifyError(err)
	return (class == classConflict || class == classUnavailable || class == classConnectionLimit) &&
		!errors.Is(err, ErrCommitUnknown)
}

// An errorClass is what a driver's error says about the transaction.
type errorClass uint8

const (
	classUnknown         errorClass = iota // nothing
	classRejected                          // it failed, and would fail again
	classConflict                          // it failed because of a concurrent transaction
	classDisconnected                      // a connection broke
	classUnavailable                       // no connection could be opened
	classConnectionLimit                   // the server has too many connections
)

func (c errorClass) isConnectionFailure() bool { return c >= classDisconnected }

// classifyError returns the class of the first error in err's tree that has one.
func classifyError(err error) errorClass {
	if err == nil {
		return classUnknown
	}
	if class := classifyNode(err); class != classUnknown {
		return class
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, branch := range joined.Unwrap() {
			if class := classifyError(branch); class != classUnknown {
				return class
			}
		}
	}
	return classifyError(errors.Unwrap(err))
}

// sentinelClasses identifies by message the errors that are plain variables of
// packages that cannot be imported here.
var sentinelClasses = map[string]errorClass{
	driver.ErrBadConn.Error():   classDisconnected,
	io.EOF.Error():              classDisconnected,
	io.ErrUnexpectedEOF.Error(): classDisconnected,
	"invalid connection":        classDisconnected, // mysql.ErrInvalidConn
	"conn closed":               classDisconnected, // pgconn.ErrConnClosed

	"commit unexpectedly resulted in rollback":                 classRejected, // pgx.ErrTxCommitRollback
	"pq: could not complete operation in a failed transaction": classRejected, // pq.ErrInFailedTransaction
}

// classifyNode classifies err itself, without the errors that it wraps.
func classifyNode(err error) errorClass {
	switch e := err.(type) { //nolint:errorlint // classifyError walks the tree
	case interface{ SQLState() string }:
		return classifySQLState(e.SQLState())
	case *net.DNSError:
		return classUnavailable
	case *net.OpError:
		switch e.Op {
		case "dial":
			return classUnavailable
		case "read", "write":
			return classDisconnected
		}
	}
	// The other drivers export their codes as fields, or under types of their own.
	value := reflect.Indirect(reflect.ValueOf(err))
	if value.Kind() != reflect.Struct {
		return classUnknown
	}
	if value.Type().Name() == "MySQLError" {
		if number := value.FieldByName("Number"); number.CanUint() {
			return classifyMySQLNumber(number.Uint())
		}
	}
	if strings.Contains(value.Type().PkgPath(), "sqlite") {
		if e, ok := err.(interface{ Code() int }); ok {
			return classifySQLiteCode(int64(e.Code()))
		}
		if code := value.FieldByName("Code"); code.CanInt() {
			return classifySQLiteCode(code.Int())
		}
	}
	return sentinelClasses[err.Error()]
}

// classifySQLState follows the appendix "PostgreSQL Error Codes".
func classifySQLState(state string) errorClass {
	switch state {
	case "40001", "40P01": // serialization_failure, deadlock_detected
		return classConflict
	case "57P03": // cannot_connect_now
		return classUnavailable
	case "53300": // too_many_connections
		return classConnectionLimit
	case "57P01", "57P02", "57P05", "25P03", "25P04": // shutdowns, and timeouts that end the session
		return classDisconnected
	case "40003": // statement_completion_unknown
		return classUnknown
	}
	switch state[:min(2, len(state))] {
	case "08": // connection exception
		return classDisconnected
	case "", "53", "57", "58", "XX": // resources, operator, system and internal errors can follow the commit record
		return classUnknown
	}
	return classRejected
}

// classifyMySQLNumber follows the server error lists of MySQL and MariaDB.
func classifyMySQLNumber(number uint64) errorClass {
	switch number {
	case 1213, // ER_LOCK_DEADLOCK, also Galera's certification failure
		1020, // ER_CHECKREAD, under MariaDB's innodb_snapshot_isolation
		3101: // ER_TRANSACTION_ROLLBACK_DURING_COMMIT, under group replication
		return classConflict
	case 1040, 1203, 1226: // ER_CON_COUNT_ERROR, ER_TOO_MANY_USER_CONNECTIONS, ER_USER_LIMIT_REACHED
		return classConnectionLimit
	case 1053, 1927, 4031: // ER_SERVER_SHUTDOWN, ER_CONNECTION_KILLED, ER_CLIENT_INTERACTION_TIMEOUT
		return classDisconnected
	}
	return classUnknown
}

// classifySQLiteCode follows SQLite's "Result and Error Codes".
func classifySQLiteCode(extendedCode int64) errorClass {
	const busy, locked, constraint = 5, 6, 19
	switch extendedCode & 0xff {
	case busy, locked:
		return classConflict
	case constraint:
		return classRejected
	}
	return classUnknown
}
