package wal

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/siltdb/silt/internal/storage"
)

// requestName is an empty file by which others ask a log's owner to empty it.
const requestName = "flush"

// Request asks the owner of the log in dir to move its records on. It returns a
// function that tells whether all that are in the log now have left it.
func Request(fsys storage.FS, dir string) (done func() (bool, error), err error) {
	segments, err := listSegments(fsys, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(segments) == 0 {
		return func() (bool, error) { return true, nil }, nil
	}
	// This only hurries the owner up, so one who may not write here can still wait.
	if f, err := storage.Create(fsys, filepath.Join(dir, requestName)); err == nil {
		_ = f.Close()
	}
	last := filepath.Join(dir, segments[len(segments)-1].name())
	return func() (bool, error) {
		_, err := fsys.Stat(last)
		if errors.Is(err, fs.ErrNotExist) {
			return true, nil
		}
		return false, err
	}, nil
}

// Requested reports whether Request has been called since it last said so.
// It may run beside any other method.
func (l *Log) Requested() bool {
	path := filepath.Join(l.dir, requestName)
	if _, err := l.fsys.Stat(path); err != nil {
		return false
	}
	_ = l.fsys.Remove(path)
	return true
}
