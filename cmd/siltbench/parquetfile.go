package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"github.com/siltdb/silt/internal/workload"
	"github.com/siltdb/silt/parquetfile"
)

// An eventRow has the tags that suit parquet-go best. parquetfile ignores those
// that name encodings.
type eventRow struct {
	Time    time.Time `parquet:"ts,timestamp(microsecond),delta"`
	Host    string    `parquet:"host,dict"`
	Region  string    `parquet:"region,dict"`
	Status  int64     `parquet:"status,dict"`
	Path    string    `parquet:"path,dict"`
	TraceID string    `parquet:"trace_id"`
	Latency float64   `parquet:"latency"`
	Message string    `parquet:"message"`
}

// structs races parquetfile against parquet-go. Each reads the file that it wrote.
func structs(b *bench) error {
	rows := make([]eventRow, b.scaled(1_000_000))
	e := workload.Generate(1, len(rows), workload.Start, workload.Gap)
	for i := range rows {
		rows[i] = eventRow{e.Time[i], e.Host[i], e.Region[i], e.Status[i], e.Path[i], e.TraceID[i], e.Latency[i], e.Message[i]}
	}
	ours, theirs := filepath.Join(b.dir, "ours.parquet"), filepath.Join(b.dir, "theirs.parquet")
	write := func(path string, write func(string, []eventRow) error) func() (time.Duration, error) {
		return func() (time.Duration, error) {
			_ = os.Remove(path)
			runtime.GC() // Neither pays for the other's garbage.
			return timed(func() error { return write(path, rows) })
		}
	}
	read := func(read func() ([]eventRow, error)) func() (time.Duration, error) {
		return func() (time.Duration, error) {
			runtime.GC()
			start := time.Now()
			got, err := read()
			took := time.Since(start)
			if err == nil && !slices.Equal(got, rows) {
				err = errors.New("the rows came back changed")
			}
			return took, err
		}
	}
	medians, err := b.race(
		write(ours, func(path string, rows []eventRow) error { return parquetfile.Write(path, rows) }),
		write(theirs, writeWithParquetGo),
		read(func() ([]eventRow, error) { return parquetfile.Read[eventRow](ours) }),
		read(func() ([]eventRow, error) { return parquet.ReadFile[eventRow](theirs) }),
	)
	if err != nil {
		return err
	}
	b.speed(fmt.Sprintf("parquetfile.Write, %d structs", len(rows)), medians[0], "parquet-go", medians[1], 0.9)
	b.speed(fmt.Sprintf("parquetfile.Read, %d structs", len(rows)), medians[2], "parquet-go", medians[3], 0.9)
	return nil
}

func writeWithParquetGo(path string, rows []eventRow) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	err = parquet.Write(f, rows, parquet.Compression(&zstd.Codec{Level: zstd.SpeedFastest}))
	return errors.Join(err, f.Sync(), f.Close())
}
