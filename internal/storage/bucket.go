package storage

import (
	"context"
	"errors"
	"io"
)

var (
	// ErrUnreachable means that a bucket gave no answer, or kept asking for patience.
	ErrUnreachable = errors.New("the store cannot be reached")
	// ErrUnsettled means that a Create got no answer, and may yet take effect even
	// if the key is missing now.
	ErrUnsettled = errors.New("the store's answer was lost")
)

// A Bucket is Objects on other machines, where large files are kept too. It has
// no directories and no locks.
type Bucket interface {
	Objects
	// URL says where a key is, as other programs name it. The key "" is the root.
	URL(key string) string
	// Sub returns the part of the bucket under dir.
	Sub(dir string) Bucket
	// Walk returns all objects by key, but those in a directory at the top that skip picks.
	Walk(ctx context.Context, skip func(dir string) bool) (map[string]Object, error)
	// Upload is Put for a file of any size. Nobody else may ever write to its key.
	Upload(ctx context.Context, key string, src io.ReaderAt, size int64) error
	// Download copies an object to a file, and returns its size.
	Download(ctx context.Context, key string, dst io.WriterAt) (int64, error)
	// DeleteAll deletes many keys in few requests.
	DeleteAll(ctx context.Context, keys []string) error
}
