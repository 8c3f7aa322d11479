package otelbide_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/goleak"

	"github.com/bide/bide"
	"github.com/bide/bide/otelbide"
)

var errSecret = errors.New("password=hunter2 at https://example.com/users/7")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func returnError(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// A collector reads metrics through the SDK.
type collector struct {
	reader   *sdkmetric.ManualReader
	provider *sdkmetric.MeterProvider
}

func newCollector() collector {
	reader := sdkmetric.NewManualReader()
	return collector{reader, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))}
}

// instrumentPolicy instruments p as the operation "test".
func (c collector) instrumentPolicy(t *testing.T, p bide.Policy) bide.Policy {
	t.Helper()
	p, err := otelbide.InstrumentPolicy(p, "test", otelbide.WithMeterProvider(c.provider))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// A seriesMap holds the value of each series, by its name and all of its
// attributes other than the operation "test". A histogram has two series.
type seriesMap map[string]float64

func formatAttributes(set attribute.Set) string {
	return "{" + set.Encoded(attribute.DefaultEncoder()) + "}"
}

func (s seriesMap) addSeries(name string, set attribute.Set, value float64) {
	const operation = "bide.operation.name=test"
	key := strings.NewReplacer("{"+operation+"}", "", operation+",", "").Replace(formatAttributes(set))
	s[name+key] = value
}

func addPoints[N int64 | float64](s seriesMap, name string, points []metricdata.DataPoint[N]) {
	for _, point := range points {
		s.addSeries(name, point.Attributes, float64(point.Value))
	}
}

func (c collector) collectSeries() seriesMap {
	var collected metricdata.ResourceMetrics
	if err := c.reader.Collect(context.Background(), &collected); err != nil {
		panic(err)
	}
	series := seriesMap{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				addPoints(series, m.Name, data.DataPoints)
			case metricdata.Gauge[int64]:
				addPoints(series, m.Name, data.DataPoints)
			case metricdata.Gauge[float64]:
				addPoints(series, m.Name, data.DataPoints)
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					series.addSeries(m.Name+":count", point.Attributes, float64(point.Count))
					series.addSeries(m.Name+":sum", point.Attributes, point.Sum)
				}
			default:
				panic(fmt.Sprintf("%s has the unexpected type %T", m.Name, data))
			}
		}
	}
	return series
}

// checkSeries compares all series whose names start with prefix.
func (c collector) checkSeries(t *testing.T, prefix string, expected seriesMap) {
	t.Helper()
	actual := c.collectSeries()
	maps.DeleteFunc(actual, func(name string, _ float64) bool { return !strings.HasPrefix(name, prefix) })
	if !maps.Equal(actual, expected) {
		t.Errorf("series are\n%v\nexpected\n%v", actual, expected)
	}
}

// recordEvents calls fn within a span, and returns that span's events.
func recordEvents(ctx context.Context, fn func(context.Context)) (events []string) {
	ctx, span := sdktrace.NewTracerProvider().Tracer("test").Start(ctx, "request")
	defer span.End()
	fn(ctx)
	for _, event := range span.(sdktrace.ReadOnlySpan).Events() {
		events = append(events, event.Name+formatAttributes(attribute.NewSet(event.Attributes...)))
	}
	return events
}
