package sqlretry_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/bide/bide"
	"github.com/bide/bide/sqlretry"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec("CREATE TABLE accounts (id, balance); INSERT INTO accounts VALUES (1, 100), (2, 0)"); err != nil {
		log.Print(err)
		return
	}

	opts := &sql.TxOptions{Isolation: sql.LevelSerializable}
	err = sqlretry.RunTx(ctx, bide.Policy{}, db, opts, func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance - 30 WHERE id = 1"); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + 30 WHERE id = 2")
		return err
	})
	if errors.Is(err, sqlretry.ErrCommitUnknown) {
		log.Print("read the balances before repeating the transfer")
	}

	var balance int
	err = errors.Join(err, db.QueryRow("SELECT balance FROM accounts WHERE id = 2").Scan(&balance))
	fmt.Println(balance, err)
	// Output: 30 <nil>
}
