package ingest

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/siltdb/silt/internal/decode/arrowipc"
)

// A payload, the form of a batch in the log, is its key and then an Arrow IPC
// stream of one record. The time of arrival is not in it, but in the log's frame.

func encodePayload(buf *bytes.Buffer, k key, rec arrow.RecordBatch) error {
	buf.Write(k[:])
	return writeStream(buf, rec)
}

func writeStream(buf *bytes.Buffer, rec arrow.RecordBatch) error {
	w := ipc.NewWriter(buf, ipc.WithSchema(rec.Schema()))
	return errors.Join(w.Write(rec), w.Close())
}

// decodePayload returns a record that points into the payload.
func decodePayload(payload []byte) (k key, rec arrow.RecordBatch, err error) {
	r, err := arrowipc.NewReader(payload[copy(k[:], payload):])
	if err == nil {
		rec, err = r.Read()
	}
	if err != nil {
		return k, nil, fmt.Errorf("unreadable batch: %w", err)
	}
	return k, rec, nil
}
