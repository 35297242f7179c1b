// Package wal keeps records safe until they are somewhere else.
//
// Once Append returns nil, its record survives power loss. A record whose Append
// failed may be read after a crash, but never together with a later record.
//
// A log is a directory with one owner, who holds an OS lock on it. It holds
// segments named <serial>-<first sequence number>.wal, each a run of frames. A
// segment ends, whatever else is in it, where the next one begins: that is how
// records of a failed write are withdrawn without touching a failing file.
package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/siltdb/silt/internal/storage"
)

// ErrClosed is what Append returns after Close, and on a claimed log.
var ErrClosed = errors.New("the write-ahead log is closed")

// A Record is one payload, with what the log added to it.
type Record struct {
	Seq     int64     // one more than that of the record before
	Time    time.Time // of its append, to the microsecond; later than that of the record before
	Payload []byte
}

// A Log is a directory of records that this process owns. Append may run beside
// anything; the other methods must not run beside each other.
type Log struct {
	fsys storage.FS
	dir  string
	salt uint32
	lock *storage.Lock
	now  func() time.Time // nil in a claimed log

	mu    sync.Mutex // guards queue
	queue []*waiter

	turn     chan struct{} // holding its one slot guards all below
	closed   bool
	segments []segment
	serial   int64        // of the last segment begun
	file     storage.File // the last segment, unless it is sealed
	size     int64        // of what is durable in file
	next     int64        // the next record's sequence number
	clock    int64        // the last record's time
}

type segment struct{ serial, first int64 }

const segmentFormat = "%012d-%016d.wal"

func (s segment) name() string { return fmt.Sprintf(segmentFormat, s.serial, s.first) }

// Create makes a log in dir, whose first record will be number first. The last
// element of dir seeds the checksums, so the log cannot be renamed. It fails if
// a Claim takes the directory, still empty, for a dead owner's.
func Create(fsys storage.FS, dir string, first int64, now func() time.Time) (*Log, error) {
	if err := storage.MkdirAll(fsys, dir); err != nil {
		return nil, err
	}
	l, err := Claim(fsys, dir)
	if err != nil {
		return nil, err
	}
	if len(l.segments) > 0 {
		l.lock.Unlock()
		return nil, &fs.PathError{Op: "create write-ahead log", Path: dir, Err: fs.ErrExist}
	}
	l.next, l.now, l.closed = first, now, false
	return l, nil
}

// Claim takes over a log in order to read and remove its records. It fails with
// storage.ErrLocked while the log has a living owner.
func Claim(fsys storage.FS, dir string) (*Log, error) {
	lock, err := storage.TryLock(fsys, dir, storage.Exclusive)
	if err != nil {
		return nil, err
	}
	segments, err := listSegments(fsys, dir)
	if err != nil {
		lock.Unlock()
		return nil, err
	}
	return &Log{
		fsys: fsys, dir: dir, salt: checksum(0, []byte(filepath.Base(dir))), lock: lock,
		turn: make(chan struct{}, 1), closed: true, segments: segments,
	}, nil
}

func listSegments(fsys storage.FS, dir string) ([]segment, error) {
	entries, err := fsys.ReadDir(dir)
	var segments []segment
	for _, e := range entries {
		var s segment
		if _, err := fmt.Sscanf(e.Name(), segmentFormat, &s.serial, &s.first); err == nil && s.name() == e.Name() {
			segments = append(segments, s)
		}
	}
	return segments, err
}

// Close lets go of the log. An empty one is deleted; any other waits for Claim.
func (l *Log) Close() {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.lock == nil {
		return
	}
	l.seal()
	if len(l.segments) == 0 {
		// What stays behind is an empty log, which the next claim removes.
		_ = l.fsys.Remove(filepath.Join(l.dir, requestName))
		_ = l.fsys.Remove(l.dir)
	}
	l.lock.Unlock()
	l.closed, l.lock = true, nil
}
