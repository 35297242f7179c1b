package engine_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/siltdb/silt/internal/engine"
	"github.com/siltdb/silt/internal/query"
)

func TestRowsComeInOrderAcrossPages(t *testing.T) {
	e := open(t, "")
	for _, n := range []int{0, 16384, 16385, 140000} {
		for _, other := range []string{"1", "[1]::JSON"} {
			rows, err := e.Query(t.Context(), engine.Request{SQL: "SELECT range AS rowid, " + other + " FROM range(?) ORDER BY 1 DESC", Args: []any{n}})
			must(t, err)
			left := n
			for ; rows.Next(); left-- {
				var got int
				must(t, rows.Scan(&got, new(any)))
				if got != left-1 {
					t.Fatalf("of %d rows: got %d, want %d", n, got, left-1)
				}
			}
			if rows.Err() != nil || left != 0 {
				t.Errorf("of %d rows, %d did not come: %v", n, left, rows.Err())
			}
		}
	}
}

func TestScan(t *testing.T) {
	rows, err := open(t, "").Query(t.Context(), engine.Request{
		SQL: "SELECT sum(2) AS n, 1.50 AS d, 1.50 AS f, DATE '2026-01-31' AS day, NULL AS z, $name AS p", Args: []any{sql.Named("name", "x")},
	})
	must(t, err)
	defer rows.Close()
	var n int64
	var d, p string
	var f float64
	var day time.Time
	var z *string
	rows.Next()
	must(t, rows.Scan(&n, &d, &f, &day, &z, &p))
	if got := fmt.Sprintln(rows.Columns(), n, d, f, day.Day(), z, p); got != "[n d f day z p] 2 1.50 1.5 31 <nil> x\n" {
		t.Error(got)
	}
}

func TestReadingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	rows, err := open(t, "").Query(ctx, engine.Request{SQL: "FROM range(50000)"})
	must(t, err)
	for rows.Next() {
		cancel()
	}
	if cancel(); !errors.Is(rows.Err(), context.Canceled) {
		t.Errorf("got %v", rows.Err())
	}
}

func TestParquetAndArrowKeepValues(t *testing.T) {
	e := open(t, "")
	req := engine.Request{SQL: `SELECT 12345678901234567890123::HUGEINT AS n, NULL AS z, {l: [INTERVAL 1 MICROSECOND]} AS s,
		TIMESTAMPTZ '2026-01-31' AS ts, (1, 2) AS pair FROM range(20000)`}
	var out bytes.Buffer
	must(t, e.Export(t.Context(), req, &out, query.Parquet))
	path := filepath.Join(t.TempDir(), "out.parquet")
	must(t, os.WriteFile(path, out.Bytes(), 0o666))
	expect(t, e, "SELECT n, z, s.l[1], ts, count(*) FROM '"+path+"' GROUP BY ALL", "12345678901234567890123,,00:00:00.000001,2026-01-31T00:00:00Z,20000")

	for _, c := range []struct {
		limit string
		rows  int64
	}{{"", 20000}, {" LIMIT 0", 0}} {
		out.Reset()
		must(t, e.Export(t.Context(), engine.Request{SQL: req.SQL + c.limit}, &out, query.Arrow))
		stream, err := ipc.NewReader(&out)
		must(t, err)
		var rows int64
		for stream.Next() {
			rows += stream.RecordBatch().NumRows()
			if got := stream.RecordBatch().Column(0).ValueStr(0); got != "12345678901234567890123" {
				t.Errorf("got %s", got)
			}
		}
		if stream.Err() != nil || rows != c.rows || stream.Schema().NumFields() != 5 {
			t.Errorf("got %d rows of %v: %v", rows, stream.Schema(), stream.Err())
		}
	}
}

func TestResultLargerThanMemorySpills(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	e := engine.New(engine.Options{MemoryLimit: 48 << 20})
	defer e.Close()
	rows, err := e.Query(t.Context(), engine.Request{SQL: "SELECT repeat(md5(range::VARCHAR), 8) FROM range(400000)", Sandbox: true})
	must(t, err)
	if spilled, _ := filepath.Glob(temp + "/*/*/*"); len(spilled) == 0 {
		t.Error("nothing was spilled")
	}
	n := 0
	for rows.Next() {
		n++
	}
	if rows.Err() != nil || n != 400000 {
		t.Errorf("got %d rows: %v", n, rows.Err())
	}
	must(t, e.Close())
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
	if _, err := e.Exec(t.Context(), engine.Request{SQL: "SELECT 1"}); !errors.Is(err, query.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestManyPartitions(t *testing.T) {
	e, dir := open(t, ""), t.TempDir()
	ask(t, e, "COPY (SELECT range AS n, 'k''\"' || range AS k FROM range(100)) TO '"+dir+"' (FORMAT parquet, PARTITION_BY (k))")
	expect(t, e, "SELECT count(*) FROM '"+dir+"' WHERE k = 'k''\"' || n", "100")
}

func TestWrongArguments(t *testing.T) {
	e := open(t, "")
	for _, req := range []engine.Request{{SQL: "SELECT ?"}, {SQL: "SELECT $a", Args: []any{sql.Named("b", 1)}}, {SQL: "SELECT 1; SELECT ?", Args: []any{1}}} {
		if _, err := e.Exec(t.Context(), req); engine.Classify(err) != engine.Invalid {
			t.Errorf("%s: got %v", req.SQL, err)
		}
	}
}
