package parquetfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"unicode/utf8"
	"unsafe"

	"github.com/siltdb/silt/internal/column"
)

// A codec moves single values between a Go type and a column. Both levels use
// it, so they accept and refuse the same values.
type codec struct {
	put func(v *column.Vector, p unsafe.Pointer) error
	get func(v *column.Vector, i int, p unsafe.Pointer) error
	// plain means that the Go value is the stored one, bit for bit.
	plain bool
	// keeps means that what get returns points into the vector's data.
	keeps bool
}

// codecOf returns the codec for values of type t that the caller means as ours.
// It fails unless t holds every value of the file's column.
func codecOf(t reflect.Type, ours form, file *node) (codec, error) {
	var c codec
	switch kind := t.Kind(); {
	case file.Type == Null:
		c.put = func(*column.Vector, unsafe.Pointer) error { return errors.New("it can hold only nulls") }
		c.get = func(*column.Vector, int, unsafe.Pointer) error { return errors.New("it should hold only nulls") }
	case kind == reflect.Bool && file.Type == Bool:
		c = plainCodec[bool]()
	case kind == reflect.Float32 && file.Type == Float32:
		c = plainCodec[float32]()
	case kind == reflect.Float64 && file.Type == Float64:
		c = plainCodec[float64]()
	case kind == reflect.Float64 && file.Type == Float32:
		c = wideFloatCodec()
	case isTime(t):
		c = timeCodec(ours, file.form)
	case kind == reflect.String && (file.isText() || file.Type == Bytes), kind == reflect.Slice && isBytes(t) && file.isBinary():
		c = bytesCodec(kind == reflect.String, file.form)
	case kind == reflect.Array && t.Len() == file.length:
		c = arrayCodec(file.length)
	case integerCodecs[kind] != nil:
		c = integerCodecs[kind](ours, file.form)
	}
	if c.put == nil {
		return c, fmt.Errorf("%w: column %q is %s, which Go's %s cannot hold", ErrSchema, file.path(), file.form, t)
	}
	return c, nil
}

func valueError(n *node, why error) error {
	if len(n.stored.Path) == 0 {
		return fmt.Errorf("%w: %w", ErrValue, why)
	}
	return fmt.Errorf("%w: column %q: %w", ErrValue, n.path(), why)
}

func put[V any](v *column.Vector, x V) {
	v.Data = append(v.Data, unsafe.Slice((*byte)(unsafe.Pointer(&x)), unsafe.Sizeof(x))...)
}

func get[V any](v *column.Vector, i int) (x V) {
	size := int(unsafe.Sizeof(x))
	return *(*V)(unsafe.Pointer(unsafe.SliceData(v.Data[i*size : (i+1)*size])))
}

func putBytes(v *column.Vector, b []byte) {
	v.Data = append(v.Data, b...)
	if v.Offsets != nil {
		v.Offsets = append(v.Offsets, int32(len(v.Data)))
	}
}

func plainCodec[V any]() codec {
	return codec{
		plain: true,
		put: func(v *column.Vector, p unsafe.Pointer) error {
			put(v, *(*V)(p))
			return nil
		},
		get: func(v *column.Vector, i int, p unsafe.Pointer) error {
			*(*V)(p) = get[V](v, i)
			return nil
		},
	}
}

// wideFloatCodec serves a float64 for a Float32 column.
func wideFloatCodec() codec {
	return codec{
		put: func(v *column.Vector, p unsafe.Pointer) error {
			x := *(*float64)(p)
			if float64(float32(x)) != x && !math.IsNaN(x) {
				return fmt.Errorf("a Float32 cannot hold %v", x)
			}
			put(v, float32(x))
			return nil
		},
		get: func(v *column.Vector, i int, p unsafe.Pointer) error {
			*(*float64)(p) = float64(get[float32](v, i))
			return nil
		},
	}
}

func arrayCodec(length int) codec {
	return codec{
		put: func(v *column.Vector, p unsafe.Pointer) error {
			putBytes(v, unsafe.Slice((*byte)(p), length))
			return nil
		},
		get: func(v *column.Vector, i int, p unsafe.Pointer) error {
			copy(unsafe.Slice((*byte)(p), length), v.Value(i))
			return nil
		},
	}
}

// bytesCodec serves a string or a []byte.
func bytesCodec(isString bool, file form) codec {
	text := file.isText()
	return codec{
		keeps: true,
		put: func(v *column.Vector, p unsafe.Pointer) error {
			s := *(*string)(p) // A slice starts as a string does.
			b := unsafe.Slice(unsafe.StringData(s), len(s))
			switch {
			case text && !isUTF8(b):
				return notText(b)
			case file.Type == JSON && !json.Valid(b):
				return fmt.Errorf("%.40q is not JSON", b)
			case file.length > 0 && len(b) != file.length:
				return fmt.Errorf("a value has %d bytes; expected %d", len(b), file.length)
			case len(b) > math.MaxInt32-len(v.Data):
				return column.ErrTooLarge
			}
			putBytes(v, b)
			return nil
		},
		get: func(v *column.Vector, i int, p unsafe.Pointer) error {
			b := v.Value(i)
			switch {
			case !isString && len(b) == 0:
				*(*[]byte)(p) = []byte{} // nil is null.
			case !isString:
				*(*[]byte)(p) = b[:len(b):len(b)]
			case !isUTF8(b):
				return notText(b)
			default:
				*(*string)(p) = unsafe.String(unsafe.SliceData(b), len(b))
			}
			return nil
		},
	}
}

// isUTF8 passes ASCII a word at a time. utf8.Valid takes the end of a string byte
// by byte, which for short ones is a third of the cost of shredding a row.
func isUTF8(b []byte) bool {
	if len(b) < 8 {
		return utf8.Valid(b)
	}
	all := binary.LittleEndian.Uint64(b[len(b)-8:])
	for rest := b; len(rest) > 8; rest = rest[8:] {
		all |= binary.LittleEndian.Uint64(rest)
	}
	return all&0x8080808080808080 == 0 || utf8.Valid(b)
}

func notText(b []byte) error {
	return fmt.Errorf("%.40q is not valid UTF-8; bytes belong in a []byte", b)
}
