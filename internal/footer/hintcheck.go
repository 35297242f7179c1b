package footer

import (
	"encoding/binary"
	"errors"

	flatbuffers "github.com/google/flatbuffers/go"
)

// Slots of Arrow's Message, Schema and Field tables.
const (
	messageHeader, messageMetadata = 8, 12
	schemaFields, schemaMetadata   = 6, 8
	fieldChildren, fieldMetadata   = 14, 16
)

// checkHint refuses an IPC schema message that counts more fields and entries than
// it has room for. The library allocates by those counts, and running out of memory
// cannot be recovered from. Other damage makes this panic, which can.
func checkHint(data []byte) error {
	if binary.LittleEndian.Uint32(data) == 0xFFFFFFFF { // The continuation marker.
		data = data[4:]
	}
	data = data[4:len(data):len(data)][:binary.LittleEndian.Uint32(data)]
	room := len(data) / 4
	count := func(t flatbuffers.Table, slot flatbuffers.VOffsetT) (at flatbuffers.UOffsetT, n int) {
		if at = flatbuffers.UOffsetT(t.Offset(slot)); at != 0 {
			n = t.VectorLen(at)
		}
		room -= n
		return at, n
	}
	var walk func(t flatbuffers.Table, children, metadata flatbuffers.VOffsetT)
	walk = func(t flatbuffers.Table, children, metadata flatbuffers.VOffsetT) {
		count(t, metadata)
		at, n := count(t, children)
		for i := 0; i < n && room >= 0; i++ {
			child := t.Indirect(t.Vector(at) + flatbuffers.UOffsetT(4*i))
			walk(flatbuffers.Table{Bytes: data, Pos: child}, fieldChildren, fieldMetadata)
		}
	}
	var header flatbuffers.Table
	message := flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}
	message.Union(&header, flatbuffers.UOffsetT(message.Offset(messageHeader)))
	count(message, messageMetadata)
	if walk(header, schemaFields, schemaMetadata); room < 0 {
		return errors.New("it counts more fields than it holds")
	}
	return nil
}
