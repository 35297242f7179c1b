package wal

import (
	"fmt"
	"math"
	"path/filepath"

	"github.com/siltdb/silt/internal/storage"
)

type waiter struct {
	payload []byte
	sum     uint32
	done    chan error
}

// Append adds a record, and returns once it is durable. Appends that arrive
// during a sync share the next one. A failure does not outlast its cause.
func (l *Log) Append(payload []byte) error {
	if len(payload) > math.MaxUint32 {
		return fmt.Errorf("a record of %d bytes is too large for the write-ahead log", len(payload))
	}
	w := &waiter{payload, checksum(0, payload), make(chan error, 1)}
	l.mu.Lock()
	l.queue = append(l.queue, w)
	l.mu.Unlock()

	select {
	case err := <-w.done:
		return err
	case l.turn <- struct{}{}:
	}
	defer func() { <-l.turn }()
	if len(w.done) == 0 {
		l.mu.Lock()
		group := l.queue
		l.queue = nil
		l.mu.Unlock()
		err := l.commit(group)
		for _, w := range group {
			w.done <- err
		}
	}
	return <-w.done
}

func (l *Log) commit(group []*waiter) error {
	if l.closed {
		return ErrClosed
	}
	written, err := l.write(group)
	if err == nil {
		l.next += int64(len(group))
		l.size += written
		return nil
	}
	// After a failed sync, a second one may report success for pages that were
	// thrown away. So the file is never used again. Cutting it back is only a
	// courtesy: the next segment takes up the same numbers.
	if l.file != nil {
		_ = l.file.Truncate(l.size)
	}
	l.seal()
	return err
}

func (l *Log) write(group []*waiter) (written int64, err error) {
	if l.file == nil {
		if err := l.begin(); err != nil {
			return 0, err
		}
	}
	// Small records share a system call, and large ones are not copied.
	const small = 8 << 10
	var pieces [][]byte
	var joined []byte
	for i, w := range group {
		l.clock = max(l.clock+1, l.now().UnixMicro())
		joined = append(joined, header{uint32(len(w.payload)), l.next + int64(i), l.clock, w.sum}.encode(l.salt)...)
		if len(w.payload) <= small {
			joined = append(joined, w.payload...)
		} else {
			pieces, joined = append(pieces, joined, w.payload), nil
		}
	}
	if joined != nil {
		pieces = append(pieces, joined)
	}
	for _, piece := range pieces {
		if _, err := l.file.Write(piece); err != nil {
			return 0, err
		}
		written += int64(len(piece))
	}
	return written, l.file.Sync()
}

// begin starts a segment.
func (l *Log) begin() (err error) {
	l.serial++
	s := segment{l.serial, l.next}
	if l.file, err = storage.Create(l.fsys, filepath.Join(l.dir, s.name())); err != nil {
		return err
	}
	l.segments, l.size = append(l.segments, s), 0
	return storage.Sync(l.fsys, l.dir)
}

func (l *Log) seal() {
	if l.file != nil {
		_ = l.file.Close() // All that counts in it has been synced.
		l.file = nil
	}
}
