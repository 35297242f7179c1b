package tabletest_test

import (
	"context"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/storage/cache"
	"github.com/siltdb/silt/internal/storage/s3/s3test"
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

// Checkpoints come often, so that crashes and races meet them too.
var deltaOptions = delta.Options{Create: &table.Definition{Properties: map[string]string{"delta.checkpointInterval": "2"}}}

func vacuum(ctx context.Context, log table.Log) error {
	_, err := log.(*delta.Log).Vacuum(ctx, delta.VacuumOptions{Retain: new(time.Duration)})
	return err
}

func TestDelta(t *testing.T) {
	t.Parallel()
	tabletest.Run(t, tabletest.Format{
		Open:    func(fsys storage.FS, path string) (table.Log, error) { return delta.Open(fsys, path, deltaOptions) },
		Reclaim: vacuum,
	})
}

func TestDeltaOnS3(t *testing.T) {
	t.Parallel()
	store := s3test.New(t)
	tabletest.Run(t, tabletest.Format{
		Open: func(fsys storage.FS, path string) (table.Log, error) {
			return delta.OpenBucket(t.Context(), fsys, store.Sub(path), cache.New(fsys, path, 1<<30), deltaOptions)
		},
		Reclaim: vacuum, Bucket: store.Sub,
	})
}
