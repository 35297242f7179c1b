// Package workload makes the events that benchmarks and large tests use: web
// requests of about 270 bytes as JSON, and 35 as Parquet.
package workload

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// Start is when the first event happens.
var Start = time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC)

// Gap is the mean time between two events.
const Gap = 700 * time.Microsecond

// Events holds events by column.
type Events struct {
	Time    []time.Time
	Host    []string // 200 values
	Region  []string // 8
	Status  []int64  // 8
	Path    []string // 5,000
	TraceID []string // 32 random hex digits
	Latency []float64
	Message []string // four templates with random numbers
}

// Fields are the columns' names and types.
func Fields() [][2]string {
	return [][2]string{
		{"ts", "Timestamp"}, {"host", "String"}, {"region", "String"}, {"status", "Int64"},
		{"path", "String"}, {"trace_id", "String"}, {"latency", "Float64"}, {"message", "String"},
	}
}

// Columns are the names in Fields.
func Columns() []string {
	var names []string
	for _, f := range Fields() {
		names = append(names, f[0])
	}
	return names
}

// Data returns the columns in the order of Fields.
func (e *Events) Data() []any {
	return []any{e.Time, e.Host, e.Region, e.Status, e.Path, e.TraceID, e.Latency, e.Message}
}

// Generate makes n events in time order, from start on and gap apart on average.
// The same arguments give the same events.
func Generate(seed uint64, n int, start time.Time, gap time.Duration) *Events {
	rng := rand.New(rand.NewPCG(seed, 1))
	regions := []string{"us-east-1", "us-west-2", "eu-west-1", "eu-central-1", "ap-south-1", "ap-northeast-1", "sa-east-1", "af-south-1"}
	statuses := []int64{200, 201, 204, 301, 400, 404, 500, 503}
	resources := []string{"orders", "users", "carts", "items", "search"}
	texts := func() []string { return make([]string, 0, n) }
	e := &Events{make([]time.Time, 0, n), texts(), texts(), make([]int64, 0, n), texts(), texts(), make([]float64, 0, n), texts()}
	for i := range n {
		at := start.Add(time.Duration(i)*gap + time.Duration(rng.Int64N(int64(gap))))
		path := rng.IntN(5000)
		e.Time = append(e.Time, at.Truncate(time.Microsecond))
		e.Host = append(e.Host, "host-"+strconv.Itoa(1000 + rng.IntN(200))[1:])
		e.Region = append(e.Region, regions[rng.IntN(len(regions))])
		e.Status = append(e.Status, statuses[rng.IntN(len(statuses))])
		e.Path = append(e.Path, "/api/v1/"+resources[path%5]+"/"+strconv.Itoa(path/5))
		var id [16]byte
		binary.BigEndian.PutUint64(id[:], rng.Uint64())
		binary.BigEndian.PutUint64(id[8:], rng.Uint64())
		e.TraceID = append(e.TraceID, hex.EncodeToString(id[:]))
		e.Latency = append(e.Latency, math.Round(rng.ExpFloat64()*50_000)/1000)
		e.Message = append(e.Message, message(rng))
	}
	return e
}

// A number goes between each two parts.
var templates = [][3]string{
	{"request completed for user ", " after reading ", " rows from the primary database replica"},
	{"cache miss on key session:", ", fetched from the upstream service in ", " ms and stored"},
	{"payment authorisation ", " was accepted by the gateway after ", " ms, receipt is queued"},
	{"connection ", " was reset by the peer while sending the response, retrying in ", " ms"},
}

func message(rng *rand.Rand) string {
	t := templates[rng.IntN(len(templates))]
	return t[0] + strconv.Itoa(rng.IntN(1_000_000)) + t[1] + strconv.Itoa(rng.IntN(1000)) + t[2]
}
