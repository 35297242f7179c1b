package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// ErrLocked means that somebody else holds a lock.
var ErrLocked = errors.New("locked by another process")

// LockMode is Shared or Exclusive.
type LockMode int

// Any number of holders share a lock, or one holds it alone.
const (
	Shared    LockMode = syscall.LOCK_SH
	Exclusive LockMode = syscall.LOCK_EX
)

// A Lock is an advisory OS lock on an existing file or directory. It works
// between goroutines as between processes, needs no write access, and dies
// with its holder.
type Lock struct{ file File }

// TryLock locks path, or fails at once with ErrLocked.
func TryLock(fsys FS, path string, mode LockMode) (*Lock, error) {
	return acquire(fsys, path, int(mode)|syscall.LOCK_NB)
}

// WaitLock locks path, waiting for as long as ctx allows.
func WaitLock(ctx context.Context, fsys FS, path string, mode LockMode) (*Lock, error) {
	if l, err := TryLock(fsys, path, mode); !errors.Is(err, ErrLocked) {
		return l, err
	}
	type result struct {
		lock *Lock
		err  error
	}
	// flock cannot be interrupted, so an abandoned wait runs on until it gets
	// the lock, and then lets go of it.
	done := make(chan result)
	go func() {
		l, err := acquire(fsys, path, int(mode))
		select {
		case done <- result{l, err}:
		case <-ctx.Done():
			l.Unlock()
		}
	}()
	select {
	case r := <-done:
		return r.lock, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func acquire(fsys FS, path string, how int) (*Lock, error) {
	for {
		f, err := Open(fsys, path)
		if err != nil {
			return nil, err
		}
		if err := flock(f, how); err != nil {
			_ = f.Close()
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		// The last holder may have removed or replaced what we opened.
		held, heldErr := f.Stat()
		named, namedErr := fsys.Stat(path)
		if err = errors.Join(heldErr, namedErr); err == nil && os.SameFile(held, named) {
			return &Lock{f}, nil
		}
		_ = f.Close()
		if err != nil {
			return nil, err
		}
	}
}

func flock(f File, how int) error {
	for {
		switch err := syscall.Flock(int(f.Fd()), how); {
		case errors.Is(err, syscall.EWOULDBLOCK):
			return ErrLocked
		case !errors.Is(err, syscall.EINTR):
			return err
		}
	}
}

// Unlock lets go. It does nothing on a nil or released Lock.
func (l *Lock) Unlock() {
	if l == nil || l.file == nil {
		return
	}
	// Closing is not enough while a child process, between fork and exec,
	// shares the descriptor.
	_ = flock(l.file, syscall.LOCK_UN)
	_ = l.file.Close()
	l.file = nil
}
