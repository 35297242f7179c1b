package files_test

import (
	"math"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltdb/silt/internal/decode/files"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/testenv"
)

// values returns those of a column that are not null.
func values[T any](t *testing.T, r result, name string) (all []T) {
	t.Helper()
	c, err := schema.Find(r.schema, name)
	if err != nil {
		t.Fatal(err)
	}
	for _, rec := range r.records {
		a := rec.Column(c.Indices[0])
		for _, i := range c.Indices[1:] {
			a = a.(*array.Struct).Field(i)
		}
		for i := range a.Len() {
			if list, ok := a.(*array.List); ok && a.IsValid(i) {
				start, end := list.ValueOffsets(i)
				all = append(all, any(array.NewSlice(list.ListValues(), start, end)).(T))
			} else if a.IsValid(i) {
				all = append(all, a.(interface{ Value(int) T }).Value(i))
			}
		}
	}
	return all
}

func sum[T int64 | float64](values []T) (total T) {
	for _, v := range values {
		total += v
	}
	return total
}

func TestPublicData(t *testing.T) {
	equal := func(what string, got, want any) {
		t.Helper()
		if got != want {
			t.Errorf("%s is %v, want %v", what, got, want)
		}
	}
	load := func(name string, rows int64) result {
		r := mustRead(t, files.Options{}, testenv.Shared(t, "data", name))
		var n int64
		for _, rec := range r.records {
			n += rec.NumRows()
		}
		equal("the row count of "+name, n, rows)
		equal("the warning for "+name, r.warnings, "")
		return r
	}

	flights := load("flights-20k.json", 20_000)
	equal("the sum of delays", sum(values[int64](t, flights, "delay")), int64(154078))
	equal("the number of origins", len(slices.Compact(slices.Sorted(slices.Values(values[string](t, flights, "origin"))))), 220)
	equal("the first date", values[arrow.Timestamp](t, flights, "date")[0].ToTime(arrow.Microsecond).String(), "2001-01-01 00:47:00 +0000 UTC")

	strikes := load("birdstrikes.csv", 10_000)
	equal("the sum of costs", sum(values[int64](t, strikes, "Cost Total $")), int64(40545276))
	equal("the number of speeds", len(values[int64](t, strikes, "Speed IAS in knots")), 7164)

	weather := load("weather.csv", 2922)
	equal("the sum of precipitation", math.Round(1e6*sum(values[float64](t, weather, "precipitation")))/1e6, 8604.6)

	quakes := load("earthquakes.ndjson", 1707)
	equal("the greatest magnitude", slices.Max(values[float64](t, quakes, "properties.mag")), 6.4)
	equal("the number felt", len(values[int64](t, quakes, "properties.felt")), 127)
	var depth float64
	for _, point := range values[*array.Float64](t, quakes, "geometry.coordinates") {
		depth = max(depth, point.Value(2))
	}
	equal("the greatest depth", depth, 573.76)

	load("otlp-logs.json", 1)
}
