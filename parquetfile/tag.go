package parquetfile

import (
	"fmt"
	"strings"
	"time"
)

// A tag is the options that follow the name in `parquet:"name,option,…"`. They
// are spelled as in the parquet-go library, so that one struct serves both.
type tag struct {
	optional, list, array bool
	as                    Field // the type that it asks for, if any
}

var (
	tagTypes = map[string]Type{
		"string": String, "enum": String, "json": JSON, "uuid": UUID, "date": Date,
		"time": Time, "timestamp": Timestamp, "decimal": Decimal,
	}
	tagUnits = map[string]time.Duration{
		"millisecond": time.Millisecond, "microsecond": time.Microsecond, "nanosecond": time.Nanosecond,
	}
)

func parseTag(text string) (t tag, err error) {
	for _, option := range strings.Split(text, ",")[1:] {
		switch option {
		case "optional", "omitempty":
			t.optional = true
		case "list":
			t.list = true
		case "array":
			t.array = true
		case "", "plain", "dict", "delta", "split", "uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd":
			// These change no value. The encoder chooses from the data instead.
		default:
			if t.as, err = parseTagType(option); err != nil {
				return t, err
			}
		}
	}
	return t, nil
}

func parseTagType(option string) (Field, error) {
	name, args, hasArgs := strings.Cut(strings.TrimSuffix(option, ")"), "(")
	f := Field{Type: tagTypes[name]}
	switch {
	case f.Type == Decimal:
		if _, err := fmt.Sscanf(option, "decimal(%d:%d)", &f.Scale, &f.Precision); err != nil {
			return f, fmt.Errorf("its tag has %q; expected decimal(scale:precision)", option)
		}
	case hasArgs && (f.Type == Time || f.Type == Timestamp):
		unit, zone, _ := strings.Cut(args, ":")
		f.Unit, f.Local = tagUnits[unit], zone == "local"
		if f.Unit == 0 || zone != "" && zone != "utc" && !f.Local {
			return f, fmt.Errorf("its tag has %q; expected millisecond, microsecond or nanosecond, and then :local or nothing", option)
		}
	case hasArgs || f.Type == 0:
		return f, fmt.Errorf("its tag has the unknown option %q", option)
	}
	return f, nil
}
