package durable

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
)

// SQLite has no queue for its write lock: a connection polls for it, and could
// starve for as long as the workers are busy. So the caller's
// transactions wait for the workers' connection, and hold it while they begin.

// A queueingConnector makes the connections of Store.DB.
type queueingConnector struct {
	driver.Connector
	workerPool *sql.DB
}

// sqliteConn is what database/sql uses of a SQLite connection.
type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

func (c queueingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	complete, ok := conn.(sqliteConn)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("this version of the SQLite driver is not supported: %T lacks a method", conn)
	}
	return queueingConn{complete, c.workerPool}, nil
}

type queueingConn struct {
	sqliteConn
	workerPool *sql.DB
}

func (c queueingConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if !opts.ReadOnly {
		workerConn, err := c.workerPool.Conn(ctx)
		if err != nil {
			return nil, err
		}
		defer workerConn.Close()
	}
	return c.sqliteConn.BeginTx(ctx, opts)
}
