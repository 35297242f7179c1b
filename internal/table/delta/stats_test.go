package delta

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/siltdb/silt/internal/table"
	tt "github.com/siltdb/silt/internal/table/tabletest"
)

func TestCutBoundsStillBound(t *testing.T) {
	pieces := []string{"a", "\x7f", "é", "\uD7FF", "\uFFFD", "\U0010FFFF", "\xff"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var s string
		for range random.IntN(40) {
			s += pieces[random.IntN(len(pieces)-random.IntN(2))]
		}
		if low := cutBound(s, false).(string); low > s || len(low) > maxBound || !utf8.ValidString(low) {
			t.Fatalf("%q has the minimum %q", s, low)
		}
		if high, ok := cutBound(s, true).(string); ok && (high < s || !utf8.ValidString(high)) || !ok && strings.HasPrefix(s, "a") {
			t.Fatalf("%q has the maximum %q", s, high)
		}
	}
}

func TestAdvertisedColumnsHaveBoundsInEveryFile(t *testing.T) {
	const columns = `id Int64, f Float64, b Bool, "a b" Int64, r Struct(s String), d Date`
	l := create(t, &table.Definition{Schema: tt.Schema(t, columns)})
	for _, step := range []struct{ columns, rows, want string }{
		{columns + ", early Int64", `[{"id":0,"f":"Infinity"}]`, "id,r.s,d,early"},
		{"late Int64", `[{"late":1}]`, "id,r.s,d,early"},
		{"d Date", `[{"d":3000000}]`, "id,r.s,early"},
	} {
		tt.Must(t, write(t, l, step.columns, step.rows))
		tt.Snapshot(t, l)
		if got := l.state.metadata.Configuration[propStatsColumns]; got != step.want {
			t.Errorf("after %s: %q, want %q", step.rows, got, step.want)
		}
	}
	if s := tt.Snapshot(t, l).Files[1].Stats["late"]; s.Min != int64(1) {
		t.Errorf("a column that is not advertised has %v", s)
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30d": 30 * day, "90m": 90 * time.Minute, "0": 0, "interval 1 week": 7 * day, "INTERVAL 36 HOURS": 36 * time.Hour, "2 days": 2 * day,
		"": -1, "-1h": -1, "d": -1, "1 month": -1, "999999999d": -1, "interval 1 day 2 hours": -1,
	} {
		if got, err := ParseDuration(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}
