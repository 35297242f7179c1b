package storage

import (
	"errors"
	"io/fs"
	"math"
	"sync/atomic"
	"syscall"
)

// ErrTooManyPins means that pinning would use up the process's descriptors.
// The caller then has to hold off deletion with a coarser lock.
var ErrTooManyPins = errors.New("too many files to pin")

// pinned counts descriptors, which are a resource of the whole process.
var pinned atomic.Int64

// Pin keeps RemoveUnpinned, in any process, from deleting the files until
// release is called. A pin is a shared lock on the file itself, so a reader
// delays the deletion of only what it reads, and writes nothing.
func Pin(fsys FS, paths []string) (release func(), err error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return nil, err
	}
	locks := make([]*Lock, 0, len(paths))
	release = func() {
		for _, l := range locks {
			l.Unlock()
		}
		pinned.Add(-int64(len(paths)))
	}
	if pinned.Add(int64(len(paths))) > int64(min(limit.Cur, math.MaxInt32)/2) {
		release()
		return nil, ErrTooManyPins
	}
	for _, path := range paths {
		// This waits only for a remover, which holds the lock for an instant.
		l, err := acquire(fsys, path, int(Shared))
		if err != nil {
			release()
			return nil, err
		}
		locks = append(locks, l)
	}
	return release, nil
}

// RemoveUnpinned deletes a file, or fails with ErrLocked if it is pinned.
// A file that is gone is no error.
func RemoveUnpinned(fsys FS, path string) error {
	l, err := TryLock(fsys, path, Exclusive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer l.Unlock()
	return Remove(fsys, path)
}
