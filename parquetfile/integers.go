package parquetfile

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"time"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/column"
)

type integer interface {
	int8 | int16 | int32 | int64 | int | uint8 | uint16 | uint32 | uint64 | uint
}

var integerCodecs = map[reflect.Kind]func(ours, file form) codec{
	reflect.Int8: integerCodec[int8], reflect.Uint8: integerCodec[uint8],
	reflect.Int16: integerCodec[int16], reflect.Uint16: integerCodec[uint16],
	reflect.Int32: integerCodec[int32], reflect.Uint32: integerCodec[uint32],
	reflect.Int64: integerCodec[int64], reflect.Uint64: integerCodec[uint64],
	reflect.Int: integerCodec[int], reflect.Uint: integerCodec[uint],
}

// integerCodec serves integers, and the counts behind dates, times and decimals.
// It returns a zero codec for a column that G cannot hold.
func integerCodec[G integer](ours, file form) codec {
	if file.Type == UInt64 {
		if ^G(0) < 0 || unsafe.Sizeof(G(0)) < 8 {
			return codec{}
		}
		return plainCodec[uint64]()
	}
	least, most, ok := file.bounds()
	if !ok || (ours.unit == 0) != (file.unit == 0) || file.isInteger() && (!fits[G](least) || !fits[G](most)) {
		return codec{}
	}
	if signed, size := ^G(0) < 0, unsafe.Sizeof(G(0)); signed && ours.unit == file.unit {
		if size == 8 && (file.Type == Int64 || file.Type == Timestamp) || size == 4 && (file.Type == Int32 || file.Type == Date) {
			return plainCodec[G]()
		}
	}
	return codec{
		put: func(v *column.Vector, p unsafe.Pointer) error {
			x := *(*G)(p)
			n, exact := rescale(int64(x), ours.unit, file.unit)
			if !exact || n < least || n > most || (n < 0) != (x < 0) {
				return fmt.Errorf("%s cannot hold %d, given as %s", file, x, ours)
			}
			putInteger(v, &file, n)
			return nil
		},
		get: func(v *column.Vector, i int, p unsafe.Pointer) error {
			stored, whole := getInteger(v, &file, i)
			n, exact := rescale(stored, file.unit, ours.unit)
			if !whole || !exact || !fits[G](n) {
				return fmt.Errorf("one of its values is beyond what %T holds as %s", G(0), ours)
			}
			*(*G)(p) = G(n)
			return nil
		},
	}
}

func fits[G integer](n int64) bool { return int64(G(n)) == n && (G(n) < 0) == (n < 0) }

// bounds returns the range of a form that is an integer underneath.
func (f form) bounds() (least, most int64, ok bool) {
	switch f.Type {
	case Int8:
		return math.MinInt8, math.MaxInt8, true
	case Int16:
		return math.MinInt16, math.MaxInt16, true
	case Int32, Date:
		return math.MinInt32, math.MaxInt32, true
	case Int64, Timestamp:
		return math.MinInt64, math.MaxInt64, true
	case UInt8:
		return 0, math.MaxUint8, true
	case UInt16:
		return 0, math.MaxUint16, true
	case UInt32:
		return 0, math.MaxUint32, true
	case Time:
		return 0, int64(day/f.unit) - 1, true
	case Decimal:
		if f.precision > 18 {
			return math.MinInt64, math.MaxInt64, true
		}
		most = int64(math.Pow10(f.precision)) - 1
		return -most, most, true
	}
	return 0, 0, false
}

// rescale turns a count of one unit into a count of another, if that is exact.
func rescale(n int64, from, to time.Duration) (_ int64, exact bool) {
	if from == to {
		return n, true
	} else if from < to {
		return n / int64(to/from), n%int64(to/from) == 0
	}
	scaled := n * int64(from/to)
	return scaled, scaled/int64(from/to) == n
}

func putInteger(v *column.Vector, f *form, n int64) {
	switch f.physical {
	case format.Int32:
		put(v, int32(n))
	case format.Int64:
		put(v, n)
	default: // A decimal, in big-endian two's complement.
		b := make([]byte, 0, 32)
		for i := cmp.Or(f.length, 8) - 1; i >= 0; i-- {
			b = append(b, byte(n>>(8*i)))
		}
		putBytes(v, b)
	}
}

// getInteger reports false for a decimal that needs more than 64 bits.
func getInteger(v *column.Vector, f *form, i int) (n int64, whole bool) {
	switch {
	case f.physical == format.Int64:
		return get[int64](v, i), true
	case f.Type == UInt32:
		return int64(get[uint32](v, i)), true
	case f.physical == format.Int32:
		return int64(get[int32](v, i)), true
	}
	b := v.Value(i)
	if len(b) > 0 && b[0] >= 0x80 {
		n = -1
	}
	for _, c := range b {
		if n<<8>>8 != n {
			return 0, false
		}
		n = n<<8 | int64(c)
	}
	return n, true
}
