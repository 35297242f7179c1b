package batch

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltdb/silt/internal/schema"
)

func TestJoinGivesAnyRows(t *testing.T) {
	all, err := schema.ParseType("Struct(b Bool, s String, l List(Struct(x Int64)), m Map(String, List(Bool)), o Struct(s String))")
	if err != nil {
		t.Fatal(err)
	}
	s := arrow.NewSchema(all.(*arrow.StructType).Fields(), nil)
	record := func(rows []int32) arrow.RecordBatch {
		var text []string
		for _, n := range rows {
			row := fmt.Sprintf(`{"b":%t,"s":"%d","l":[{"x":%[2]d},null],"m":[{"key":"%[2]d","value":[%[1]t,null]}],"o":{"s":"%[2]d"}}`, n%3 == 0, n)
			text = append(text, []string{row, row, `{}`, row, `{"l":[],"m":[],"o":{}}`}[n%5])
		}
		rec, _, err := array.RecordFromJSON(memory.DefaultAllocator, s, strings.NewReader("["+strings.Join(text, ",")+"]"))
		if err != nil {
			t.Fatal(err)
		}
		return rec
	}
	numbers := make([]int32, 400)
	for i := range numbers {
		numbers[i] = int32(i)
	}
	var recs []arrow.RecordBatch
	for _, ends := range [][2]int{{0, 0}, {0, 1}, {1, 130}, {130, 130}, {130, 203}, {203, 400}} {
		recs = append(recs, record(numbers[ends[0]:ends[1]]))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, length := range []int{1, 7, 45, 101, 400} {
		runs := slices.Collect(slices.Chunk(numbers, length))
		random.Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
		index := slices.Concat(runs...)
		src, _ := Join(s, recs)
		for _, rows := range []Rows{{3, 3, nil}, {67, 333, nil}, {0, 400, index}, {5, 390, index}, {0, 400, nil}, {9, 300, index}} {
			rec, err := Take(src, rows)
			if err != nil {
				t.Fatal(err)
			}
			picked := numbers
			if rows.Index != nil {
				picked = index
			}
			got, _ := json.Marshal(rec)
			if want, _ := json.Marshal(record(picked[rows.Start:rows.End])); string(got) != string(want) {
				t.Fatalf("runs of %d, rows %d to %d:\ngot  %.300s\nwant %.300s", length, rows.Start, rows.End, got, want)
			}
		}
	}
}
