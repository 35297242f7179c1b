package silt_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/siltdb/silt"
)

// These are faults that users of other systems have met.

func TestOneRowWritesEndAsAFileAPartition(t *testing.T) {
	ctx, db := t.Context(), openDB(t, t.TempDir(), silt.Options{})
	must(t, db.CreateStream(ctx, "t", silt.StreamOptions{TimeField: "ts"}))
	writes, days := 1000, 7
	if testing.Short() {
		writes, days = 150, 2
	}
	for i := range writes {
		ts := time.Date(2026, 1, 1, 0, 10*i, 0, 0, time.UTC).Format(time.RFC3339)
		_, err := db.WriteJSON(ctx, "t", fmt.Appendf(nil, `{"ts": %q}`, ts), silt.WriteOptions{})
		if must(t, err); i%10 == 0 {
			must(t, db.Flush(ctx, "t"))
		}
	}
	report, err := db.Merge(ctx, "t", silt.MergeOptions{})
	must(t, err)
	equal(t, report.FilesAfter, days)
	equal(t, csvOf(t, db, "SELECT count(*), count(DISTINCT ts) FROM t"), fmt.Sprint(writes, ",", writes))
}

func TestMergeAfterHistoryIsVacuumed(t *testing.T) {
	db := openDB(t, t.TempDir(), silt.Options{})
	_, err := db.Exec(t.Context(), "CREATE TABLE t (n INT);"+strings.Repeat("INSERT INTO t VALUES (1);", 10)+"VACUUM TABLE t RETAIN 0 HOURS; OPTIMIZE t")
	must(t, err)
	equal(t, csvOf(t, db, "SELECT files, rows, (SELECT count(*) FROM t) FROM system.tables"), "1,10,10")
}

func TestScanOutlastsMergeAndVacuum(t *testing.T) {
	for _, delta := range []bool{false, true} {
		mt, table := newTree(t, silt.Options{Delta: delta}), idTable(t.TempDir())
		for b := range 20 {
			must(t, storeBatch(mt, table, b))
		}
		rows, err := mt.Query(t.Context(), from(table))
		must(t, err)
		seen := map[int64]int{}
		for rows.Next() {
			var id int64
			must(t, rows.Scan(&id))
			if seen[id]++; len(seen) == 1 {
				must(t, mt.Merge(table))
				_, err := openDB(t, t.TempDir(), silt.Options{}).Vacuum(t.Context(), table.Path, silt.VacuumOptions{Retain: new(time.Duration)})
				must(t, err)
				equal(t, len(parquetFiles(t, table.Path)), 1)
			}
			equal(t, seen[id], 1)
		}
		must(t, rows.Err())
		equal(t, len(seen), 20*batchRows)
	}
}

func TestLateDataIsNoOrphan(t *testing.T) {
	mt, table := newTree(t, silt.Options{KeepManifest: true}), idTable(t.TempDir())
	must(t, storeBatch(mt, table, 0))
	must(t, storeBatch(mt, table, 1))
	must(t, mt.Merge(table))
	_, err := os.Stat(filepath.Join(table.Path, "data", "manifest.json"))
	must(t, err)
	must(t, storeBatch(newTree(t, silt.Options{}), table, 2))
	_, err = openDB(t, t.TempDir(), silt.Options{}).Vacuum(t.Context(), table.Path, silt.VacuumOptions{Retain: new(time.Duration)})
	must(t, err)
	equal(t, countOnce(t, mt, table), 3)
}

// Work that doubles with each level would never end here.
func TestNestingAtTheLimit(t *testing.T) {
	for name, pair := range map[string][2]string{"lists": {"[[", "]]"}, "structs": {`{"a":{"b":`, "}}"}, "both": {`[{"a":`, "}]"}} {
		t.Run(name, func(t *testing.T) {
			ctx, db := t.Context(), openDB(t, t.TempDir(), silt.Options{})
			nest := func(value string) string {
				return `{"v":` + strings.Repeat(pair[0], 31) + value + strings.Repeat(pair[1], 31) + "}"
			}
			events := []string{nest("1"), nest("2"), nest("2.5")}
			for _, event := range events {
				_, err := db.WriteJSON(ctx, "t", []byte(event), silt.WriteOptions{})
				must(t, err)
				must(t, db.Flush(ctx, "t"))
			}
			_, err := db.Exec(ctx, "OPTIMIZE t")
			must(t, err)
			_, err = db.Import(ctx, "imported", []string{"-"}, silt.ImportOptions{Stdin: strings.NewReader(strings.Join(events, "\n"))})
			must(t, err)
			// What lies in over 16 lists comes back as JSON text.
			unquote := strings.NewReplacer(`\"`, `"`, `"[`, `[`, `]"`, `]`)
			for _, table := range []string{"t", "imported"} {
				got := export(t, db, silt.FormatNDJSON, "SELECT v FROM "+table)
				equal(t, unquote.Replace(strings.Join(got, " ")), strings.Join(events, " "))
			}
		})
	}
	deep := &silt.Table{Path: t.TempDir(), Fields: [][2]string{{"v", strings.Repeat("List(", 17) + "Bool" + strings.Repeat(")", 17)}}}
	err := newTree(t, silt.Options{}).Store(deep, []string{"v"}, []any{nil})
	if !errors.Is(err, silt.ErrUnknownType) || !strings.Contains(err.Error(), `"v" has more than 16 lists`) {
		t.Errorf("got %v", err)
	}
}
