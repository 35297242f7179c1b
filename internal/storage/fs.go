// Package storage is the only way from Silt to the disk.
//
// A file's bytes survive power loss once the file is synced, and its name once
// its directory is. Nothing else may be assumed; package crashfs holds callers
// to that.
package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// FS is a file system. Its methods behave as those of package os.
type FS interface {
	OpenFile(path string, flag int, perm fs.FileMode) (File, error)
	Stat(path string) (fs.FileInfo, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	Mkdir(path string, perm fs.FileMode) error
	Rename(from, to string) error
	Link(from, to string) error
	Remove(path string) error
}

// File is an open file or directory.
type File interface {
	io.ReadWriteSeeker
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Sync() error
	Truncate(size int64) error
	Chmod(mode fs.FileMode) error
	Chown(uid, gid int) error
	Fd() uintptr
}

// Disk is the local file system.
var Disk FS = disk{}

type disk struct{}

func (disk) OpenFile(path string, flag int, perm fs.FileMode) (File, error) {
	f, err := os.OpenFile(path, flag, perm)
	if err != nil {
		return nil, err // Not a nil *os.File inside a non-nil File.
	}
	return f, nil
}

func (disk) Stat(path string) (fs.FileInfo, error)      { return os.Stat(path) }
func (disk) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (disk) Mkdir(path string, perm fs.FileMode) error  { return os.Mkdir(path, perm) }
func (disk) Rename(from, to string) error               { return os.Rename(from, to) }
func (disk) Link(from, to string) error                 { return os.Link(from, to) }
func (disk) Remove(path string) error                   { return os.Remove(path) }

// Open opens a file or directory for reading.
func Open(fsys FS, path string) (File, error) {
	return fsys.OpenFile(path, os.O_RDONLY, 0)
}

// Create makes a new file. It fails with fs.ErrExist if the name is taken.
func Create(fsys FS, path string) (File, error) {
	return fsys.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
}

// ReadFile returns a file's contents.
func ReadFile(fsys FS, path string) ([]byte, error) {
	f, err := Open(fsys, path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// IsDir reports whether path is a directory that can be looked at.
func IsDir(fsys FS, path string) bool {
	info, err := fsys.Stat(path)
	return err == nil && info.IsDir()
}

// Remove deletes a file or an empty directory. One that is gone is no error.
func Remove(fsys FS, path string) error {
	if err := fsys.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// RemoveAll deletes path and all below it, following no link.
func RemoveAll(fsys FS, path string) error {
	if Remove(fsys, path) == nil {
		return nil
	}
	entries, err := fsys.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		remove := Remove
		if e.IsDir() {
			remove = RemoveAll
		}
		if err := remove(fsys, filepath.Join(path, e.Name())); err != nil {
			return err
		}
	}
	return Remove(fsys, path)
}

// IsFull reports whether err comes from a full disk or an exhausted quota.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
