// Package sample makes up the request log of a small web shop, for a first look at Silt.
package sample

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

type event struct {
	Time    time.Time `json:"ts"`
	Level   string    `json:"level"`
	Service string    `json:"service"`
	Region  string    `json:"region"`
	Message string    `json:"message"`
	HTTP    request   `json:"http"`
	Latency float64   `json:"latency_ms"`
	TraceID int64     `json:"trace_id"`
}

type request struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	Status int    `json:"status"`
}

// Events returns 2 to 15 JSON lines for each whole second s with from <= s < to. The same
// second always has the same events.
func Events(from, to time.Time) []byte {
	var out bytes.Buffer
	lines := json.NewEncoder(&out)
	for second := from.Unix(); second < to.Unix(); second++ {
		rng := rand.New(rand.NewPCG(uint64(second), 0))
		// Traffic swells and ebbs, and for two minutes in every forty, retries add to it.
		outage := second%2400 < 120
		rate := 6 + 2.5*math.Sin(float64(second)/500) + math.Sin(float64(second)/130) + 2*rng.Float64()
		if outage {
			rate += 4
		}
		for range int(rate) {
			_ = lines.Encode(newEvent(rng, time.Unix(second, rng.Int64N(1000)*1e6).UTC(), outage)) // It has nothing that could fail.
		}
	}
	return out.Bytes()
}

func newEvent(rng *rand.Rand, at time.Time, outage bool) event {
	routes := [...]struct {
		service, method, path, message string
		latency                        float64
	}{
		{"catalog", "GET", "/products/%d", "served product %d from the cache", 6},
		{"catalog", "GET", "/products/%d/reviews", "listed the reviews of product %d", 18},
		{"search", "GET", "/search/%d", "ranked the results of search %d", 45},
		{"cart", "PUT", "/carts/%d", "added an item to cart %d", 14},
		{"checkout", "POST", "/orders/%d", "took payment for order %d", 160},
	}
	regions := [...]string{"us-east", "us-east", "us-east", "eu-west", "eu-west", "ap-south"}
	r, id := routes[rng.IntN(len(routes))], 1000+rng.IntN(9000)
	e := event{
		Time: at, Level: "info", Service: r.service, Region: regions[rng.IntN(len(regions))], Message: fmt.Sprintf(r.message, id),
		HTTP: request{r.method, fmt.Sprintf(r.path, id), 200}, Latency: r.latency * math.Exp(rng.NormFloat64()/2), TraceID: rng.Int64(),
	}
	switch luck := rng.Float64(); {
	case luck < 0.01 || outage && r.service == "checkout" && luck < 0.7:
		e.Level, e.HTTP.Status, e.Message, e.Latency = "error", 503, "the upstream service timed out", e.Latency+2000
	case luck > 0.95:
		e.Level, e.HTTP.Status, e.Message = "warn", 404, fmt.Sprintf("found nothing with the id %d", id)
	}
	e.Latency = math.Round(e.Latency*10) / 10
	return e
}
