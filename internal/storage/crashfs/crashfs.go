// Package crashfs is a storage.FS for tests, which can fail at any step and show
// what a power cut would have left.
//
// It works on a real directory, so DuckDB and OS locks work on it too, and keeps
// beside it a record of what has been synced. A file that DuckDB wrote is
// therefore lost like any other unless somebody syncs it.
package crashfs

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"testing"

	"github.com/siltdb/silt/internal/storage"
)

// ErrCrashed is what every step returns after the crash.
var ErrCrashed = errors.New("crashed")

// A Step is one operation that changes the disk.
type Step struct {
	N    int    // counted from 0, since the last call of Before
	Op   string // create, write, truncate, sync, chmod, mkdir, rename, link or remove
	Path string // for rename and link, the new name
}

// FS is the fake.
type FS struct {
	storage.FS
	t    testing.TB
	root string

	mu     sync.Mutex // guards all below
	steps  int
	failed bool
	before func(Step) error
	nodes  map[uint64]*node // by inode
}

// New watches root. What is in it now counts as synced.
func New(t testing.TB, root string) *FS {
	t.Helper()
	f := &FS{FS: storage.Disk, t: t, root: root, nodes: map[uint64]*node{}}
	t.Cleanup(func() {
		for _, n := range f.nodes {
			_ = n.file.Close()
		}
	})
	f.syncTree(f.lookup(root))
	return f
}

// Before has hook called ahead of each step. An error from it fails the step.
// The hook may block, or work on the same directory through another FS.
func (f *FS) Before(hook func(Step) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.before, f.steps, f.failed = hook, 0, false
}

// CrashAt fails step n and all that follow.
func (f *FS) CrashAt(n int) {
	f.Before(func(s Step) error {
		if s.N >= n {
			return ErrCrashed
		}
		return nil
	})
}

// FailAt fails step n alone, with err.
func (f *FS) FailAt(n int, err error) {
	f.Before(func(s Step) error {
		if s.N == n {
			return err
		}
		return nil
	})
}

// Failed reports whether a step was made to fail.
func (f *FS) Failed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failed
}

func (f *FS) step(op, path string, do func() error) error {
	f.mu.Lock()
	s, hook := Step{f.steps, op, path}, f.before
	f.steps++
	f.mu.Unlock()

	var err error
	if hook != nil {
		err = hook(s)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.failed = true
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return do()
}

// OpenFile implements storage.FS.
func (f *FS) OpenFile(path string, flag int, perm fs.FileMode) (storage.File, error) {
	out := &file{fs: f, path: path}
	open := func() (err error) {
		out.File, err = f.FS.OpenFile(path, flag, perm)
		return err
	}
	var err error
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		err = f.step("create", path, open)
	} else {
		err = open()
	}
	if err != nil {
		return nil, err
	}
	return out, nil
}

// Mkdir implements storage.FS.
func (f *FS) Mkdir(path string, perm fs.FileMode) error {
	return f.step("mkdir", path, func() error { return f.FS.Mkdir(path, perm) })
}

// Rename implements storage.FS.
func (f *FS) Rename(from, to string) error {
	return f.step("rename", to, func() error { return f.FS.Rename(from, to) })
}

// Link implements storage.FS.
func (f *FS) Link(from, to string) error {
	return f.step("link", to, func() error { return f.FS.Link(from, to) })
}

// Remove implements storage.FS.
func (f *FS) Remove(path string) error {
	return f.step("remove", path, func() error { return f.FS.Remove(path) })
}

type file struct {
	storage.File
	fs   *FS
	path string
}

func (f *file) Write(p []byte) (n int, err error) {
	err = f.fs.step("write", f.path, func() error {
		n, err = f.File.Write(p)
		return err
	})
	return n, err
}

func (f *file) WriteAt(p []byte, off int64) (n int, err error) {
	err = f.fs.step("write", f.path, func() error {
		n, err = f.File.WriteAt(p, off)
		return err
	})
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.fs.step("truncate", f.path, func() error { return f.File.Truncate(size) })
}

func (f *file) Chmod(mode fs.FileMode) error {
	return f.fs.step("chmod", f.path, func() error { return f.File.Chmod(mode) })
}

// Sync only takes note: the real disk need not survive anything.
func (f *file) Sync() error {
	return f.fs.step("sync", f.path, func() error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		if n := f.fs.node(info, f.path); n != nil {
			f.fs.sync(n)
		}
		return nil
	})
}
