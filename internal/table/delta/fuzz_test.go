package delta

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/siltdb/silt/internal/table"
	tt "github.com/siltdb/silt/internal/table/tabletest"
)

// Any log entry is read, or refused as damaged or unsupported.
func FuzzEntry(f *testing.F) {
	f.Add(`{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}
{"metaData":{"id":"x","format":{"provider":"parquet"},"partitionColumns":["p"],"configuration":{"silt.order_by":"at DESC","silt.retention":"1d"},` +
		`"schemaString":"{\"type\":\"struct\",\"fields\":[{\"name\":\"p\",\"type\":\"date\"},{\"name\":\"at\",\"type\":\"timestamp\"},` +
		`{\"name\":\"d\",\"type\":\"decimal(20,0)\",\"metadata\":{\"silt.type\":\"UInt64\"}},` +
		`{\"name\":\"m\",\"type\":{\"type\":\"map\",\"keyType\":\"string\",\"valueType\":{\"type\":\"array\",\"elementType\":\"long\"}}}]}"}}
{"add":{"path":"p=1/a%20b.parquet","partitionValues":{"p":"2026-01-31"},"size":1,` +
		`"stats":"{\"numRecords\":1,\"minValues\":{\"at\":\"2026-01-31T00:00:00Z\",\"d\":1},\"maxValues\":{\"d\":2},\"nullCount\":{\"at\":0}}"}}
{"remove":{"path":"c","deletionTimestamp":1}}
{"txn":{"appId":"w","version":1}}
{"commitInfo":{"timestamp":1}}`)
	f.Fuzz(func(t *testing.T, entry string) {
		dir := t.TempDir()
		tt.Must(t, errors.Join(os.Mkdir(filepath.Join(dir, logDir), 0o777), os.WriteFile(filepath.Join(dir, entryKey(0)), []byte(entry), 0o666)))
		l, err := Open(tt.Quick, dir, Options{})
		if err == nil {
			_, err = l.Snapshot(t.Context(), table.ReadOptions{})
		}
		if err != nil && !errors.Is(err, table.ErrDamaged) && !errors.Is(err, table.ErrUnsupported) {
			t.Error(err)
		}
	})
}
