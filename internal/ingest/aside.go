package ingest

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/wal"
)

const asideDir = "aside"

// setRecordAside keeps a batch as an Arrow IPC stream, which can be sent again.
func (m *mover) setRecordAside(e entry, why error) error {
	var stream bytes.Buffer
	if err := writeStream(&stream, e.record); err != nil {
		return err
	}
	return m.setAside(e, stream.Bytes(), why)
}

func (m *mover) setAside(e entry, data []byte, why error) error {
	path, err := m.keep(fmt.Sprintf("%d.arrows", e.seq), data)
	if err == nil {
		m.counters.setAside.Add(1)
		m.opts.Logger.Error("an acknowledged batch cannot go into its table, and was set aside",
			"table", m.id, "arrived", e.arrival, "kept", path, "error", why)
	}
	return err
}

// keepDamage keeps only the bytes that could not be read. The rest of the segment
// goes into the table, where a DELETE must be able to reach it.
func (m *mover) keepDamage(d wal.Damage) error {
	data, err := io.ReadAll(d.Bytes)
	if err != nil {
		return err
	}
	path, err := m.keep(fmt.Sprintf("%s-%d.damaged", filepath.Base(d.Path), d.Offset), data)
	if err == nil {
		m.counters.damaged.Add(1)
		m.opts.Logger.Error("a write-ahead log is damaged, and acknowledged rows may be missing",
			"table", m.id, "kept", path, "error", d.String())
	}
	return err
}

// keep stores data durably. A second attempt at a flush uses the same name.
func (m *mover) keep(name string, data []byte) (path string, err error) {
	path = filepath.Join(m.home, asideDir, m.owner+"-"+name)
	if err := storage.MkdirAll(m.fsys, filepath.Dir(path)); err != nil {
		return "", err
	}
	return path, storage.Replace(m.fsys, path, path+".tmp", data)
}
