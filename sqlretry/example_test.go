package sqlretry_test

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/bide/bide"
	"github.com/bide/bide/sqlretry"
)

func ExampleRunTx() {
	db := sql.OpenDB(new(stubDriver))
	defer db.Close()

	err := sqlretry.RunTx(context.Background(), bide.Policy{}, db, nil, func(ctx context.Context, _ *sql.Tx) error {
		fmt.Println("attempt", bide.GetAttemptNumber(ctx))
		if bide.GetAttemptNumber(ctx) == 1 {
			return errSerialization // as a statement would under contention
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// attempt 1
	// attempt 2
	// <nil>
}
