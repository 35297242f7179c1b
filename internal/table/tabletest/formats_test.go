package tabletest_test

import (
	"context"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
	"github.com/siltdb/silt/internal/table/folder"
	"github.com/siltdb/silt/internal/table/tabletest"
)

func TestFolder(t *testing.T) {
	t.Parallel()
	tabletest.Run(t, tabletest.Format{
		Open: func(fsys storage.FS, path string) (table.Log, error) {
			return folder.Open(fsys, path, folder.Options{DataDir: true})
		},
		Reclaim: func(ctx context.Context, log table.Log) error { return log.Tidy(ctx) },
	})
}

func TestDelta(t *testing.T) {
	t.Parallel()
	tabletest.Run(t, tabletest.Format{
		Open: func(fsys storage.FS, path string) (table.Log, error) {
			// Checkpoints come often, so that crashes and races meet them too.
			def := &table.Definition{Properties: map[string]string{"delta.checkpointInterval": "2"}}
			return delta.Open(fsys, path, delta.Options{Create: def})
		},
		Reclaim: func(ctx context.Context, log table.Log) error {
			_, err := log.(*delta.Log).Vacuum(ctx, delta.VacuumOptions{Retain: new(time.Duration)})
			return err
		},
	})
}
