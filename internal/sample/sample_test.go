package sample

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"
)

func TestEventsAreBoundedAndContinuous(t *testing.T) {
	from := time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC)
	middle, to := from.Add(1234567*time.Millisecond), from.Add(time.Hour)
	whole := Events(from, to)
	if !bytes.Equal(whole, append(Events(from, middle), Events(middle, to)...)) {
		t.Error("two spans that meet do not give the events of the whole")
	}
	counts := map[int64]int{}
	for line := range bytes.Lines(whole) {
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatal(err)
		}
		counts[e.Time.Unix()]++
	}
	for second := from.Unix(); second < to.Unix(); second++ {
		if n := counts[second]; n == 0 || n > 15 {
			t.Fatalf("second %d has %d events", second, n)
		}
	}
}
