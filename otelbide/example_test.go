package otelbide_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"

	"github.com/bide/bide"
	"github.com/bide/bide/otelbide"
)

// globalCollector is shared between runs, because the global provider is set once.
var globalCollector = newCollector()

func ExampleInstrumentPolicy() {
	ctx, charge := context.Background(), returnError(nil)

	policy, err := otelbide.InstrumentPolicy(bide.Policy{Budget: new(bide.Budget)}, "billing.charge")
	if err != nil {
		log.Fatal(err)
	}
	otel.SetMeterProvider(globalCollector.provider) // before or after
	err = bide.Do(ctx, policy, charge)

	fmt.Println(err, globalCollector.collectSeries()["bide.calls{bide.operation.name=billing.charge}"] > 0)
	// Output: <nil> true
}
