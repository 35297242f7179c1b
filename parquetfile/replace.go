package parquetfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table/tracked"
)

// A target is a path whose file is about to be made or replaced.
//
// Nothing is ever changed in place. A reader finds the footer from the end of
// the file, so a file that is cut short anywhere, even past its old end, is
// unreadable. The new one is built aside, synced, and renamed over the old.
type target struct {
	fsys storage.FS
	path string // with links followed, so that they stay links
	// If there is a file already, it is locked until close.
	old  storage.File
	info fs.FileInfo
	lock *storage.Lock
}

func openTarget(fsys storage.FS, path string) (_ *target, err error) {
	t := &target{fsys: fsys, path: path}
	info, err := fsys.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	} else if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	if t.path, err = realPath(path); err != nil {
		return nil, err
	}
	if t.lock, err = storage.WaitLock(context.Background(), fsys, t.path, storage.Exclusive); err != nil {
		return nil, err
	}
	// It is only read, but a rename must not get round a lack of permission.
	if t.old, err = fsys.OpenFile(t.path, os.O_RDWR, 0); err == nil {
		t.info, err = t.old.Stat()
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// realPath returns an absolute path with no link in it. It never cleans one that
// still has links, since ".." after a link does not undo it.
func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = dir + string(filepath.Separator) + path
	}
	return filepath.EvalSymlinks(path)
}

func (t *target) close() {
	if t.old != nil {
		_ = t.old.Close()
	}
	t.lock.Unlock()
}

// replace puts what write gives at the path, whole and durably.
func (t *target) replace(write func(io.Writer) error) error {
	dir, name := filepath.Split(t.path)
	dir, err := realPath(dir)
	if err != nil {
		return err
	}
	// Readers of a directory skip hidden names. Users who share one, such as /tmp,
	// could not write in each other's root.
	root := filepath.Join(dir, fmt.Sprintf(".parquetfile-%d", os.Geteuid()))
	if err := storage.SweepScratch(t.fsys, root); err != nil {
		return err
	}
	scratch, err := storage.NewScratch(t.fsys, root)
	if err != nil {
		return err
	}
	defer scratch.Close()
	temp := scratch.NewPath()
	err = storage.WriteFile(t.fsys, temp, func(f storage.File) error {
		if t.old != nil {
			if err := storage.CopyAccess(f, t.info); err != nil {
				return err
			}
		}
		return write(f)
	})
	if err != nil {
		return err
	}
	// Hadoop's readers refuse a file that differs from the checksums beside it.
	if sums := filepath.Join(dir, "."+name+".crc"); t.old != nil && exists(t.fsys, sums) {
		if err := errors.Join(t.fsys.Remove(sums), storage.Sync(t.fsys, dir)); err != nil {
			return err
		}
	}
	if err := t.fsys.Rename(temp, t.path); err != nil {
		return err
	}
	if err := storage.Sync(t.fsys, dir); err != nil {
		return fmt.Errorf("the new file is in place, but a power cut could undo that: %w", err)
	}
	return nil
}

func exists(fsys storage.FS, path string) bool {
	_, err := fsys.Stat(path)
	return err == nil
}

// writeFile makes or replaces the file at path.
func writeFile(fsys storage.FS, path string, write func(io.Writer) error) (err error) {
	defer annotate(&err, "write", path)
	t, err := openTarget(fsys, path)
	if err != nil {
		return err
	}
	defer t.close()
	return t.replace(write)
}

// appendFile replaces the file at path with one that write makes from it.
func appendFile(fsys storage.FS, path string, write func(io.Writer, *File) error) (err error) {
	defer annotate(&err, "append to", path)
	t, err := openTarget(fsys, path)
	if err != nil {
		return err
	}
	defer t.close()
	if t.old == nil {
		return fs.ErrNotExist
	}
	if err := t.checkLoose(); err != nil {
		return err
	}
	old, err := NewFile(t.old, t.info.Size())
	if err != nil {
		return err
	}
	old.alone = t.old
	return t.replace(func(w io.Writer) error {
		if err := write(w, old); err != nil {
			return err
		}
		return t.checkLoose() // A merge may have begun on the folder meanwhile.
	})
}

func annotate(err *error, verb, path string) {
	if *err != nil {
		*err = fmt.Errorf("%s %s: %w", verb, path, *err)
	}
}

// checkLoose refuses a file in a table. A table records its files' sizes and
// bounds, and its readers rely on their never changing.
func (t *target) checkLoose() error {
	refuse := func(marker string) error {
		return fmt.Errorf("%w, as %s shows; add the rows through the table", ErrInTable, marker)
	}
	dir := filepath.Dir(t.path)
	if manifest := filepath.Join(dir, "manifest.json"); exists(t.fsys, manifest) {
		return refuse(manifest)
	}
	data := dir
	for strings.Contains(filepath.Base(data), "=") {
		data = filepath.Dir(data)
	}
	// Many machines have /data and /tmp.
	if tmp := filepath.Join(data, "..", "tmp"); filepath.Base(data) == "data" && tmp != "/tmp" && storage.IsDir(t.fsys, tmp) {
		return refuse(tmp + " beside " + data)
	}
	err := tracked.Check(t.fsys, dir)
	if errors.Is(err, tracked.ErrTracked) {
		return fmt.Errorf("%w: %w", ErrInTable, err)
	}
	return err
}
