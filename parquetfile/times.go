package parquetfile

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"
	"unsafe"

	"github.com/siltdb/silt/internal/column"
)

const (
	day           = 24 * time.Hour
	secondsPerDay = int64(day / time.Second)
	julianEpoch   = 2440588 // the Julian day of 1970-01-01
)

// timeCodec serves time.Time. It returns a zero codec for other columns.
func timeCodec(ours, file form) codec {
	var store func(*column.Vector, time.Time) bool
	var load func(*column.Vector, int) time.Time
	switch file.Type {
	case Timestamp:
		store, load = timestampPutter(ours.unit, file.unit), timestampGetter(file.unit)
	case Date:
		store, load = putDate, getDate
	case Int96:
		store, load = putInt96, func(v *column.Vector, i int) time.Time { return int96Time(v.Value(i)) }
	default:
		return codec{}
	}
	return codec{
		put: func(v *column.Vector, p unsafe.Pointer) error {
			if t := *(*time.Time)(p); !store(v, t) {
				return fmt.Errorf("%s cannot hold %s", file, t.Format(time.RFC3339Nano))
			}
			return nil
		},
		get: func(v *column.Vector, i int, p unsafe.Pointer) error {
			*(*time.Time)(p) = load(v, i).UTC()
			return nil
		},
	}
}

// timestampPutter drops only what is finer than the unit that the caller declared.
func timestampPutter(declared, unit time.Duration) func(*column.Vector, time.Time) bool {
	perSecond := int64(time.Second / unit)
	earliest, latest := timeAt(math.MinInt64, unit), timeAt(math.MaxInt64, unit)
	return func(v *column.Vector, t time.Time) bool {
		fraction := time.Duration(t.Nanosecond())
		put(v, t.Unix()*perSecond+int64(fraction/unit))
		return fraction%unit < declared && !t.Before(earliest) && !t.After(latest)
	}
}

func timestampGetter(unit time.Duration) func(*column.Vector, int) time.Time {
	return func(v *column.Vector, i int) time.Time { return timeAt(get[int64](v, i), unit) }
}

func timeAt(n int64, unit time.Duration) time.Time {
	switch unit {
	case time.Millisecond:
		return time.UnixMilli(n)
	case time.Microsecond:
		return time.UnixMicro(n)
	}
	return time.Unix(0, n)
}

// putDate stores the date that t shows in its own zone.
func putDate(v *column.Vector, t time.Time) bool {
	y, m, d := t.Date()
	days := time.Date(y, m, d, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay
	put(v, int32(days))
	return fits[int32](days)
}

func getDate(v *column.Vector, i int) time.Time {
	return time.Unix(int64(get[int32](v, i))*secondsPerDay, 0)
}

// An INT96 is the nanoseconds of its day, and then the Julian day.
func putInt96(v *column.Vector, t time.Time) bool {
	midnight := t.Truncate(day)
	julian := midnight.Unix()/secondsPerDay + julianEpoch
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, 12), uint64(t.Sub(midnight)))
	b = binary.LittleEndian.AppendUint32(b, uint32(julian))
	putBytes(v, b)
	return julian >= 0 && int96Time(b).Equal(t)
}

// int96Time counts in microseconds that may wrap round, which undoes the same
// overflow in Spark's writer.
func int96Time(b []byte) time.Time {
	nanos, julian := int64(binary.LittleEndian.Uint64(b)), int64(int32(binary.LittleEndian.Uint32(b[8:])))
	return time.UnixMicro((julian-julianEpoch)*day.Microseconds() + nanos/1000).Add(time.Duration(nanos % 1000))
}
