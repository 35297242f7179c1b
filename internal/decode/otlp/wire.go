package otlp

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

type number = protowire.Number

// Field numbers, from opentelemetry-proto. A group is ResourceLogs or ScopeLogs,
// and a list is ArrayValue or KeyValueList.
const (
	requestResourceLogs                                                            = 1
	groupOrigin, groupMembers, groupSchemaURL                                      = 1, 2, 3
	resourceAttributes, resourceDropped                                            = 1, 2
	scopeName, scopeVersion, scopeAttributes, scopeDropped                         = 1, 2, 3, 4
	recordTime, recordSeverityNumber, recordSeverityText, recordBody               = 1, 2, 3, 5
	recordAttributes, recordDropped, recordFlags, recordTraceID, recordSpanID      = 6, 7, 8, 9, 10
	recordObservedTime, recordEventName                                            = 11, 12
	pairKey, pairValue                                                             = 1, 2
	valueString, valueBool, valueInt, valueDouble, valueArray, valueMap, valueBlob = 1, 2, 3, 4, 5, 6, 7
	listValues                                                                     = 1
)

// A field has bytes or a number, by its wire type.
type field struct {
	bytes  []byte
	number uint64
}

// fields yields a message's fields until it ends or the decoder fails.
func (d *decoder) fields(data []byte) iter.Seq2[number, field] {
	return func(yield func(number, field) bool) {
		for len(data) > 0 && !d.failed() {
			num, f, n := readField(data)
			if n < 0 {
				d.malformed("%v", protowire.ParseError(n))
			} else if data = data[n:]; !yield(num, f) {
				return
			}
		}
	}
}

// readField returns a negative n, for protowire.ParseError, if data is damaged.
func readField(data []byte) (num number, f field, n int) {
	num, kind, tag := protowire.ConsumeTag(data)
	if tag < 0 {
		return 0, f, tag
	}
	switch data = data[tag:]; kind {
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(data)
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		f.number, n = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var small uint32
		small, n = protowire.ConsumeFixed32(data)
		f.number = uint64(small)
	default:
		n = protowire.ConsumeFieldValue(num, kind, data)
	}
	if n < 0 {
		return 0, f, n
	}
	return num, f, tag + n
}

// message returns the last value of each field, by its number.
func (d *decoder) message(data []byte) (m [recordEventName + 1]field) {
	for num, f := range d.fields(data) {
		switch { // To protobuf, a field of the wrong wire type is an unknown one.
		case int(num) >= len(m):
		case f.bytes != nil:
			m[num].bytes = f.bytes
		default:
			m[num].number = f.number
		}
	}
	return m
}

// repeated yields each message in one field.
func (d *decoder) repeated(data []byte, wanted number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for num, f := range d.fields(data) {
			if num == wanted && f.bytes != nil && !yield(f.bytes) {
				return
			}
		}
	}
}
