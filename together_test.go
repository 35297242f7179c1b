package silt_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltdb/silt"
)

const batchRows = 10

func idTable(path string) *silt.Table {
	return &silt.Table{Path: path, Fields: [][2]string{{"id", "Int64"}}, OrderBy: []string{"id"}}
}

// storeBatch stores ids that no other batch has, and that overlap those of all others.
func storeBatch(mt *silt.MergeTree, table *silt.Table, batch int) error {
	ids := make([]int64, batchRows)
	for i := range ids {
		ids[i] = int64(i*1e6 + batch)
	}
	return mt.Store(table, []string{"id"}, []any{ids})
}

// countOnce returns how many batches a table has, each of which must be there whole and once.
func countOnce(t *testing.T, mt *silt.MergeTree, table *silt.Table) int {
	t.Helper()
	var rows, distinct int
	_, err := fmt.Sscanf(csvOf(t, mt, "SELECT count(*), count(DISTINCT id)"+from(table)), "%d,%d", &rows, &distinct)
	must(t, err)
	if rows != distinct || rows%batchRows != 0 {
		t.Fatalf("%d rows, of which %d are distinct", rows, distinct)
	}
	return rows / batchRows
}

func TestStoresMergesAndQueriesAtOnce(t *testing.T) {
	const writers, batches = 3, 25
	for name, opts := range map[string]silt.Options{"folder": {}, "kept manifest": {KeepManifest: true}, "delta": {Delta: true}} {
		t.Run(name, func(t *testing.T) {
			mt, table := newTree(t, opts), idTable(t.TempDir())
			must(t, storeBatch(mt, table, 0))
			var acked atomic.Int64
			var work sync.WaitGroup
			defer work.Wait()
			for w := range writers {
				work.Go(func() {
					for b := 1; b <= batches; b++ {
						err := storeBatch(mt, table, w*batches+b)
						if acked.Add(1); err == nil && b%5 == 0 {
							err = mt.Merge(table)
						}
						if err != nil {
							t.Error(err)
						}
					}
				})
			}
			for floor := 0; floor < writers*batches; {
				floor = int(acked.Load())
				if n := countOnce(t, mt, table) - 1; n < floor {
					t.Fatalf("a query saw %d batches after %d were acknowledged", n, floor)
				}
			}
			work.Wait()
			equal(t, countOnce(t, mt, table), 1+writers*batches)
		})
	}
}

const processBatches = 30

// TestWriterProcess is a part of TestSeveralProcesses.
func TestWriterProcess(t *testing.T) {
	path := os.Getenv("SILT_TEST_TABLE")
	if path == "" {
		t.Skip("runs only as a child")
	}
	writer, err := strconv.Atoi(os.Getenv("SILT_TEST_WRITER"))
	must(t, err)
	mt, table := newTree(t, silt.Options{}), idTable(path)
	for b := 1; b <= processBatches; b++ {
		if must(t, storeBatch(mt, table, writer*processBatches+b)); b%4 == 0 {
			must(t, mt.Merge(table))
		}
	}
}

func TestSeveralProcesses(t *testing.T) {
	const writers = 3
	mt, table := newTree(t, silt.Options{}), idTable(t.TempDir())
	must(t, storeBatch(mt, table, 0))
	var ended atomic.Int64
	var work sync.WaitGroup
	defer work.Wait()
	for w := range writers {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestWriterProcess$")
		cmd.Env = append(os.Environ(), "SILT_TEST_TABLE="+table.Path, fmt.Sprint("SILT_TEST_WRITER=", w))
		work.Go(func() {
			defer ended.Add(1)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	for last := 0; ended.Load() < writers; {
		n := countOnce(t, mt, table)
		if n < last {
			t.Fatalf("the count fell from %d to %d", last, n)
		}
		last = n
	}
	must(t, mt.Merge(table))
	equal(t, countOnce(t, mt, table), 1+writers*processBatches)
	// No input, manifest or scratch file is left.
	left, err := filepath.Glob(filepath.Join(table.Path, "*", "*"))
	must(t, err)
	equal(t, len(left), 1)
}

func TestMergeEvery(t *testing.T) {
	mt, table := newTree(t, silt.Options{MergeEvery: time.Millisecond}), idTable(t.TempDir())
	for b := range 40 {
		must(t, storeBatch(mt, table, b))
	}
	eventually(t, "one file is left", func() bool { return len(parquetFiles(t, table.Path)) == 1 })
	must(t, mt.Close())
	equal(t, countOnce(t, newTree(t, silt.Options{}), table), 40)
}

func TestWatch(t *testing.T) {
	mt, table := newTree(t, silt.Options{}), idTable(t.TempDir())
	must(t, storeBatch(mt, table, 0))
	db := openDB(t, t.TempDir(), silt.Options{})
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	var rounds atomic.Int64
	go func() {
		ended <- db.Watch(ctx, table.Path, time.Millisecond, silt.MergeOptions{}, func(silt.MergeReport) { rounds.Add(1) })
	}()
	for b := 1; b < 20; b++ {
		must(t, storeBatch(mt, table, b))
	}
	eventually(t, "one file is left", func() bool { return len(parquetFiles(t, table.Path)) == 1 })
	stop()
	must(t, <-ended)
	equal(t, rounds.Load() > 0, true)
	equal(t, countOnce(t, mt, table), 20)
}
