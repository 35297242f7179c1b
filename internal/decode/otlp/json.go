package otlp

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/siltdb/silt/internal/decode/events"
	"github.com/siltdb/silt/internal/schema"
)

// A member is a field as JSON has it. Its type is a scalar or another message,
// and is repeated if it starts with [].
type member struct {
	name   string
	number number
	typ    string
}

var messages = map[string][]member{
	"Request":      {{"resourceLogs", requestResourceLogs, "[]ResourceLogs"}},
	"ResourceLogs": {{"resource", groupOrigin, "Resource"}, {"scopeLogs", groupMembers, "[]ScopeLogs"}, {"schemaUrl", groupSchemaURL, "string"}},
	"ScopeLogs":    {{"scope", groupOrigin, "Scope"}, {"logRecords", groupMembers, "[]LogRecord"}, {"schemaUrl", groupSchemaURL, "string"}},
	"Resource":     {{"attributes", resourceAttributes, "[]KeyValue"}, {"droppedAttributesCount", resourceDropped, "uint"}},
	"Scope": {
		{"name", scopeName, "string"}, {"version", scopeVersion, "string"},
		{"attributes", scopeAttributes, "[]KeyValue"}, {"droppedAttributesCount", scopeDropped, "uint"},
	},
	"LogRecord": {
		{"timeUnixNano", recordTime, "uint"}, {"observedTimeUnixNano", recordObservedTime, "uint"},
		{"severityNumber", recordSeverityNumber, "severity"}, {"severityText", recordSeverityText, "string"}, {"body", recordBody, "AnyValue"},
		{"attributes", recordAttributes, "[]KeyValue"}, {"droppedAttributesCount", recordDropped, "uint"}, {"flags", recordFlags, "uint"},
		{"traceId", recordTraceID, "hex"}, {"spanId", recordSpanID, "hex"}, {"eventName", recordEventName, "string"},
	},
	"KeyValue": {{"key", pairKey, "string"}, {"value", pairValue, "AnyValue"}},
	"AnyValue": {
		{"stringValue", valueString, "string"}, {"boolValue", valueBool, "bool"}, {"intValue", valueInt, "int"},
		{"doubleValue", valueDouble, "double"}, {"arrayValue", valueArray, "Array"}, {"kvlistValue", valueMap, "Map"},
		{"bytesValue", valueBlob, "base64"},
	},
	"Array": {{"values", listValues, "[]AnyValue"}},
	"Map":   {{"values", listValues, "[]KeyValue"}},
}

// FromJSON turns a request in OTLP's JSON into the protobuf that Decode reads,
// which is at most twice as long. Unknown fields are left out, as OTLP asks.
func FromJSON(request []byte, reserve events.Reserve) ([]byte, error) {
	if err := reserve(2 * int64(len(request))); err != nil {
		return nil, err
	}
	t := transcoder{in: jx.DecodeBytes(request), out: make([]byte, 0, len(request))}
	err := t.in.Validate()
	if t.in.ResetBytes(request); err == nil {
		err = t.message("Request", 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: OTLP JSON: %.400s", events.ErrMalformed, strings.ReplaceAll(err.Error(), "callback: ", ""))
	}
	return t.out, nil
}

type transcoder struct {
	in  *jx.Decoder
	out []byte
}

func (t *transcoder) message(typ string, depth int) error {
	if depth > 4*schema.MaxDepth { // A level of a value takes up to three messages.
		return errors.New("it is nested too deep")
	}
	members := messages[typ]
	return t.in.ObjBytes(func(in *jx.Decoder, key []byte) (err error) {
		i := slices.IndexFunc(members, func(m member) bool { return m.name == string(key) })
		if i < 0 && slices.Contains(key, '_') { // The spelling of the .proto files.
			i = slices.IndexFunc(members, func(m member) bool { return strings.EqualFold(m.name, strings.ReplaceAll(string(key), "_", "")) })
		}
		if i < 0 || in.Next() == jx.Null {
			return in.Skip()
		}
		m := members[i]
		if element, repeated := strings.CutPrefix(m.typ, "[]"); repeated {
			err = in.Arr(func(*jx.Decoder) error { return t.field(m.number, element, depth) })
		} else {
			err = t.field(m.number, m.typ, depth)
		}
		if err != nil && depth < 8 {
			err = fmt.Errorf("%s: %w", m.name, err)
		}
		return err
	})
}

func (t *transcoder) field(num number, typ string, depth int) (err error) {
	var data []byte
	switch typ {
	case "string":
		data, err = t.in.StrBytes()
	case "base64":
		data, err = t.in.Base64()
	case "hex":
		if data, err = t.in.StrBytes(); err == nil {
			data, err = hex.AppendDecode(nil, data)
		}
	case "bool", "int", "uint", "double", "severity":
		// Decode takes a number by its field, whatever its wire type.
		n, err := t.bits(typ)
		t.out = protowire.AppendVarint(protowire.AppendTag(t.out, num, protowire.VarintType), n)
		return err
	default:
		// The length is not known yet, so it gets a varint of five bytes, to be filled in.
		t.out = append(protowire.AppendTag(t.out, num, protowire.BytesType), 0x80, 0x80, 0x80, 0x80, 0)
		start := len(t.out)
		err = t.message(typ, depth+1)
		for i := range 5 {
			t.out[start-5+i] |= byte((len(t.out)-start)>>(7*i)) & 0x7f
		}
		return err
	}
	t.out = protowire.AppendBytes(protowire.AppendTag(t.out, num, protowire.BytesType), data)
	return err
}

// bits reads a scalar. Numbers may be quoted.
func (t *transcoder) bits(typ string) (uint64, error) {
	if typ == "bool" {
		b, err := t.in.Bool()
		return protowire.EncodeBool(b), err
	}
	raw, err := t.in.Raw()
	if err != nil {
		return 0, err
	}
	text := strings.Trim(string(raw), "\" \t\r\n")
	switch typ {
	case "double":
		x, err := strconv.ParseFloat(text, 64)
		return math.Float64bits(x), err
	case "int":
		n, err := strconv.ParseInt(text, 10, 64)
		return uint64(n), err
	case "severity":
		if name, ok := strings.CutPrefix(text, "SEVERITY_NUMBER_"); ok {
			return severity(name)
		}
	}
	return strconv.ParseUint(text, 10, 64)
}

// severity reads a name such as INFO2. OTLP asks for numbers, but protobuf's own
// JSON, which some senders use, has names.
func severity(name string) (uint64, error) {
	if name == "UNSPECIFIED" {
		return 0, nil
	}
	for i, level := range []string{"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"} {
		if step := slices.Index([]string{level, level + "2", level + "3", level + "4"}, name); step >= 0 {
			return uint64(4*i + step + 1), nil
		}
	}
	return 0, fmt.Errorf("unknown severity %.40q", name)
}
