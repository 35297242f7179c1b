package arrowipc

import (
	"errors"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/siltdb/silt/internal/schema"
)

// Slots of the tables in Arrow's Message.fbs and Schema.fbs, and tags of their unions.
const (
	messageKind, messageHeader, messageBodySize, messageMetadata = 6, 8, 10, 12
	kindSchema, kindDictionary, kindRecord                       = 1, 2, 3

	schemaFields, schemaMetadata                                  = 6, 8
	fieldName, fieldKind, fieldType, fieldChildren, fieldMetadata = 4, 8, 10, 14, 16
	kindTimestamp, kindUnion, zoneOrTypeIDs                       = 10, 14, 6
	entryKey, entryValue                                          = 4, 6
	dictionaryData, recordVariadicCounts                          = 6, 12
)

// An inspector adds up what the library will allocate for a message's metadata.
// The library goes by counts in the message, and running out of memory cannot be
// recovered from. Other damage makes the inspector panic, which can.
type inspector struct {
	room int64 // what a message of this size can hold, in bytes
	cost int64
}

// inspect returns the size of a message's body, and the memory that reading the rest takes.
func inspect(meta []byte) (bodySize, cost int64, err error) {
	in := inspector{room: 2 * int64(len(meta))} // Writers may share some strings.
	message := flatbuffers.Table{Bytes: meta, Pos: flatbuffers.GetUOffsetT(meta)}
	in.metadata(message, messageMetadata)
	switch header := child(message, messageHeader); message.GetByteSlot(messageKind, 0) {
	case kindSchema:
		in.metadata(header, schemaMetadata)
		in.fields(header, schemaFields, 0)
	case kindDictionary:
		in.record(child(header, dictionaryData))
	case kindRecord:
		in.record(header)
	}
	if in.room < 0 {
		return 0, 0, errors.New("a message counts more than it holds, or is nested too deep")
	}
	return message.GetInt64Slot(messageBodySize, 0), in.cost, nil
}

func child(t flatbuffers.Table, slot flatbuffers.VOffsetT) (c flatbuffers.Table) {
	t.Union(&c, flatbuffers.UOffsetT(t.Offset(slot)))
	return c
}

// vector charges for a vector or a string, whose elements take at least size
// bytes in the message and about cost in memory. Past the room it gives no elements.
func (in *inspector) vector(t flatbuffers.Table, slot flatbuffers.VOffsetT, size, cost int64) (start flatbuffers.UOffsetT, n int) {
	at := flatbuffers.UOffsetT(t.Offset(slot))
	if at == 0 {
		return 0, 0
	}
	n = t.VectorLen(at)
	if in.room, in.cost = in.room-int64(n)*size, in.cost+int64(n)*cost; in.room < 0 {
		return 0, 0
	}
	return t.Vector(at), n
}

func (in *inspector) tables(t flatbuffers.Table, slot flatbuffers.VOffsetT, cost int64, visit func(flatbuffers.Table)) {
	start, n := in.vector(t, slot, 4, cost)
	for i := 0; i < n && in.room >= 0; i++ {
		visit(flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(start + flatbuffers.UOffsetT(4*i))})
	}
}

func (in *inspector) metadata(t flatbuffers.Table, slot flatbuffers.VOffsetT) {
	in.tables(t, slot, 64, func(entry flatbuffers.Table) {
		in.vector(entry, entryKey, 1, 1)
		in.vector(entry, entryValue, 1, 1)
	})
}

func (in *inspector) fields(t flatbuffers.Table, slot flatbuffers.VOffsetT, depth int) {
	if depth > 2*schema.MaxDepth {
		in.room = -1
	}
	in.tables(t, slot, perColumn, func(f flatbuffers.Table) {
		in.vector(f, fieldName, 1, 1)
		if kind := f.GetByteSlot(fieldKind, 0); kind == kindTimestamp || kind == kindUnion {
			in.vector(child(f, fieldType), zoneOrTypeIDs, 1, 1)
		}
		in.metadata(f, fieldMetadata)
		in.fields(f, fieldChildren, depth+1)
	})
}

// record bounds the buffers of view columns, each of which the message must list.
func (in *inspector) record(t flatbuffers.Table) {
	start, n := in.vector(t, recordVariadicCounts, 8, 0)
	for i := 0; i < n && in.room >= 0; i++ {
		buffers := int64(min(t.GetUint64(start+flatbuffers.UOffsetT(8*i)), 1<<32))
		in.room, in.cost = in.room-16*buffers, in.cost+128*buffers
	}
}
