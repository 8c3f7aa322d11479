package durable

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/riverqueue/river/rivermigrate"
)

const (
	// riverSchemaVersion is the version of River's tables on which this
	// package's statements and triggers were tested.
	riverSchemaVersion = 8

	// schemaVersion is stored in bide_schema. Version 1 had only River's tables.
	schemaVersion = 2
)

// migrateSchema creates or upgrades the store's tables. Each step is a
// transaction that holds the lock on the one connection that it uses: a second
// connection might never be granted by a pooler whose others wait for the lock.
func (db *database) migrateSchema(ctx context.Context) error {
	migrator, err := rivermigrate.New(db.newDriver(db.workerPool), &rivermigrate.Config{Schema: db.schema, Logger: discardLogger})
	if err != nil {
		return err
	}
	if version := len(migrator.AllVersions()); version != riverSchemaVersion {
		return fmt.Errorf("the River in this build needs schema version %d, and package durable supports %d: "+
			"upgrade durable, or use the River version in its go.mod", version, riverSchemaVersion)
	}
	for isCurrent := false; !isCurrent && err == nil; {
		err = db.runTransaction(ctx, func(tx *sql.Tx) (err error) {
			isCurrent, err = db.applyNextMigration(ctx, tx, migrator)
			return err
		})
	}
	return err
}

func (db *database) applyNextMigration(ctx context.Context, tx *sql.Tx, migrator *rivermigrate.Migrator[*sql.Tx]) (isCurrent bool, err error) {
	if _, err := db.execSQL(ctx, tx, "{lock schema}"); err != nil {
		return false, err
	}
	version, err := db.getSchemaVersion(ctx, tx, "river_migration")
	switch {
	case err != nil:
		return false, err
	case version > riverSchemaVersion:
		return false, fmt.Errorf("the store has River's schema version %d, and this program supports %d: upgrade package durable", version, riverSchemaVersion)
	case version < riverSchemaVersion:
		_, err := migrator.MigrateTx(ctx, tx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{MaxSteps: 1}) //nolint:staticcheck // deprecated because steps cannot share a transaction
		return false, err
	}

	version, err = db.getSchemaVersion(ctx, tx, "bide_schema")
	switch {
	case err != nil:
		return false, err
	case version > schemaVersion:
		return false, fmt.Errorf("the store has schema version %d, and this program supports %d: upgrade package durable", version, schemaVersion)
	case version < schemaVersion:
		if _, err := db.execSQL(ctx, tx, "{migrate to 2}"); err != nil {
			return false, fmt.Errorf("migrate to schema version 2, which requires the owner of the store's tables: %w", err)
		}
	}
	return true, nil
}

// getSchemaVersion returns the highest version in table, or 0 if it does not exist.
func (db *database) getSchemaVersion(ctx context.Context, tx *sql.Tx, table string) (version int, err error) {
	var exists bool
	if err := tx.QueryRowContext(ctx, db.expandSQL("{has table $1}"), table).Scan(&exists); err != nil || !exists {
		return 0, err
	}
	err = tx.QueryRowContext(ctx, db.expandSQL("SELECT coalesce(max(version), 0) FROM {schema}"+table)).Scan(&version)
	return version, err
}
