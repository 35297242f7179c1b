// Quickstart stores 100 small batches in a temporary table, merges them into one
// file, and queries it.
package main

import (
	"context"
	"log"
	"os"

	"github.com/siltdb/silt"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "silt")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Chdir(dir); err != nil {
		return err
	}

	mt, err := silt.NewMergeTree(silt.Options{})
	if err != nil {
		return err
	}
	defer mt.Close()

	table := &silt.Table{
		Path:    "./events",
		Fields:  [][2]string{{"timestamp", "UInt64"}, {"host", "String"}, {"value", "Float64"}},
		OrderBy: []string{"timestamp"},
	}
	for i := range uint64(100) {
		err := mt.Store(table, []string{"timestamp", "host", "value"}, []any{
			[]uint64{i, i + 100, i + 200},
			[]string{"a", "b", "a"},
			[]float64{1.5, 2.5, 3.5},
		})
		if err != nil {
			return err
		}
	}
	if err := mt.Merge(table); err != nil {
		return err
	}

	rows, err := mt.Query(context.Background(), "SELECT host, count(*) AS n, sum(value) AS total FROM './events' GROUP BY host ORDER BY host")
	if err != nil {
		return err
	}
	return rows.Export(os.Stdout, silt.FormatTable)
}
