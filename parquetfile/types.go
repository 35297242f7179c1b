package parquetfile

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/footer"
)

// Type is what a field holds.
type Type int

// The types. All but the last three are leaves.
const (
	Bool Type = iota + 1
	Int8
	Int16
	Int32
	Int64
	UInt8
	UInt16
	UInt32
	UInt64
	Float16
	Float32
	Float64
	Decimal
	String
	JSON
	Bytes
	UUID
	Date
	Time // of day
	Timestamp
	Int96 // the timestamps of Spark and Impala
	Null  // a column that can hold nothing else
	Struct
	List
	Map
)

// typeInfo is how a type is written when it has no parameters.
type typeInfo struct {
	name      string
	physical  format.Type
	length    int
	logical   format.LogicalTypeValue
	converted deprecated.ConvertedType
}

const notConverted deprecated.ConvertedType = -1

var types = [...]typeInfo{
	Bool:      {"Bool", format.Boolean, 0, nil, notConverted},
	Int8:      {"Int8", format.Int32, 0, &format.IntType{BitWidth: 8, IsSigned: true}, deprecated.Int8},
	Int16:     {"Int16", format.Int32, 0, &format.IntType{BitWidth: 16, IsSigned: true}, deprecated.Int16},
	Int32:     {"Int32", format.Int32, 0, nil, notConverted},
	Int64:     {"Int64", format.Int64, 0, nil, notConverted},
	UInt8:     {"UInt8", format.Int32, 0, &format.IntType{BitWidth: 8}, deprecated.Uint8},
	UInt16:    {"UInt16", format.Int32, 0, &format.IntType{BitWidth: 16}, deprecated.Uint16},
	UInt32:    {"UInt32", format.Int32, 0, &format.IntType{BitWidth: 32}, deprecated.Uint32},
	UInt64:    {"UInt64", format.Int64, 0, &format.IntType{BitWidth: 64}, deprecated.Uint64},
	Float16:   {"Float16", format.FixedLenByteArray, 2, &format.Float16Type{}, notConverted},
	Float32:   {"Float32", format.Float, 0, nil, notConverted},
	Float64:   {"Float64", format.Double, 0, nil, notConverted},
	Decimal:   {"Decimal", format.FixedLenByteArray, 0, nil, deprecated.Decimal},
	String:    {"String", format.ByteArray, 0, &format.StringType{}, deprecated.UTF8},
	JSON:      {"JSON", format.ByteArray, 0, &format.JsonType{}, deprecated.Json},
	Bytes:     {"Bytes", format.ByteArray, 0, nil, notConverted},
	UUID:      {"UUID", format.FixedLenByteArray, 16, &format.UUIDType{}, notConverted},
	Date:      {"Date", format.Int32, 0, &format.DateType{}, deprecated.Date},
	Time:      {"Time", format.Int64, 0, nil, notConverted},
	Timestamp: {"Timestamp", format.Int64, 0, nil, notConverted},
	Int96:     {"Int96", format.Int96, 12, nil, notConverted},
	Null:      {"Null", format.Int32, 0, &format.NullType{}, notConverted},
	Struct:    {name: "Struct", converted: notConverted},
	List:      {name: "List", logical: &format.ListType{}, converted: deprecated.List},
	Map:       {name: "Map", logical: &format.MapType{}, converted: deprecated.Map},
}

// String returns the name of the constant.
func (t Type) String() string {
	if t < Bool || t > Map {
		return fmt.Sprintf("Type(%d)", int(t))
	}
	return types[t].name
}

func (t Type) isLeaf() bool    { return t < Struct }
func (t Type) isInteger() bool { return Int8 <= t && t <= UInt64 }
func (t Type) isText() bool    { return t == String || t == JSON }

// A form is a type with its parameters, in one spelling. Two columns of equal
// forms hold the same bytes and mean the same by them.
type form struct {
	Type
	physical         format.Type
	length           int
	unit             time.Duration
	local            bool
	precision, scale int
	annotation       string // one that Type does not tell, such as GEOMETRY
}

func (f form) String() string {
	switch {
	case f.annotation != "":
		return f.annotation
	case f.Type == Decimal:
		return fmt.Sprintf("Decimal(%d,%d) as %s", f.precision, f.scale, f.physical)
	case f.Type == Bytes && f.length > 0:
		return fmt.Sprintf("Bytes(%d)", f.length)
	case f.local:
		return fmt.Sprintf("%s(%s, local)", f.Type, f.unit)
	case f.unit > 0:
		return fmt.Sprintf("%s(%s)", f.Type, f.unit)
	}
	return f.Type.String()
}

// isBinary reports whether the values are stored as bytes.
func (f form) isBinary() bool { return f.physical == format.ByteArray || f.length > 0 }

// describe fills in the type of a schema element.
func describe(e *footer.Element, f Field) error {
	if f.Type < Bool || f.Type > Map {
		return fmt.Errorf("its type is %s", f.Type)
	}
	info := types[f.Type]
	switch f.Type {
	case Bytes:
		if f.Length < 0 || f.Length > math.MaxInt32 {
			return fmt.Errorf("its length is %d", f.Length)
		} else if f.Length > 0 {
			info.physical, info.length = format.FixedLenByteArray, f.Length
		}
	case Decimal:
		if err := info.decimal(f); err != nil {
			return err
		}
		e.Precision.Set(int32(f.Precision))
		e.Scale.Set(int32(f.Scale))
	case Time, Timestamp:
		if err := info.temporal(f); err != nil {
			return err
		}
	}
	e.Logical.Value = info.logical
	if info.converted != notConverted {
		e.Converted.Set(info.converted)
	}
	if f.Type.isLeaf() {
		e.Type.Set(info.physical)
	}
	if info.physical == format.FixedLenByteArray {
		e.TypeLength.Set(int32(info.length))
	}
	return nil
}

func (info *typeInfo) decimal(f Field) error {
	if f.Precision < 1 || f.Precision > 76 || f.Scale < 0 || f.Scale > f.Precision {
		return fmt.Errorf("it is Decimal(%d,%d); expected a precision of 1 to 76 and a scale of 0 to the precision", f.Precision, f.Scale)
	}
	info.logical = &format.DecimalType{Precision: int32(f.Precision), Scale: int32(f.Scale)}
	least := int(math.Ceil((float64(f.Precision)*math.Log2(10) + 1) / 8))
	switch {
	case f.Length != 0 && (f.Length < least || f.Length > 32):
		return fmt.Errorf("its length is %d; %d digits take %d to 32 bytes", f.Length, f.Precision, least)
	case f.Length != 0 || f.Precision > 18:
		info.length = max(f.Length, least)
	case f.Precision > 9:
		info.physical = format.Int64
	default:
		info.physical = format.Int32
	}
	return nil
}

func (info *typeInfo) temporal(f Field) error {
	var unit format.TimeUnit
	asTime, asTimestamp := notConverted, notConverted
	switch cmp.Or(f.Unit, time.Microsecond) {
	case time.Millisecond:
		unit.Value, asTime, asTimestamp = &format.MilliSeconds{}, deprecated.TimeMillis, deprecated.TimestampMillis
	case time.Microsecond:
		unit.Value, asTime, asTimestamp = &format.MicroSeconds{}, deprecated.TimeMicros, deprecated.TimestampMicros
	case time.Nanosecond:
		unit.Value = &format.NanoSeconds{}
	default:
		return fmt.Errorf("its unit is %s; expected a millisecond, microsecond or nanosecond", f.Unit)
	}
	if f.Type == Timestamp {
		info.logical, info.converted = &format.TimestampType{IsAdjustedToUTC: !f.Local, Unit: unit}, asTimestamp
		return nil
	}
	info.logical, info.converted = &format.TimeType{IsAdjustedToUTC: !f.Local, Unit: unit}, asTime
	if f.Unit == time.Millisecond {
		info.physical = format.Int32
	}
	return nil
}

// formOf reads a leaf's type. An annotation that does not suit the physical
// type is ignored, so that no caller looks for values of the wrong kind.
func formOf(e *footer.Element) form {
	plain := form{Type: Bytes, physical: e.Type.V}
	switch e.Type.V {
	case format.FixedLenByteArray:
		plain.length = int(e.TypeLength.V)
	case format.ByteArray:
	default:
		for _, t := range []Type{Bool, Int32, Int64, Float32, Float64, Int96} {
			if types[t].physical == e.Type.V {
				plain.Type, plain.length = t, types[t].length
			}
		}
	}
	f := plain
	switch t := logicalOf(e).(type) {
	case nil:
		if e.Converted.Valid && e.Converted.V == deprecated.Interval {
			f.annotation = "INTERVAL"
		}
	case *format.DecimalType:
		if t.Precision > 0 && (plain.isInteger() || plain.Type == Bytes) {
			f.Type, f.precision, f.scale = Decimal, int(t.Precision), int(t.Scale)
		}
	case *format.TimestampType:
		if t.Unit.Value != nil && plain.Type == Int64 {
			f.Type, f.unit, f.local = Timestamp, t.Unit.Value.Duration(), !t.IsAdjustedToUTC
		}
	case *format.TimeType:
		if t.Unit.Value != nil && plain.isInteger() {
			f.Type, f.unit, f.local = Time, t.Unit.Value.Duration(), !t.IsAdjustedToUTC
		}
	case *format.NullType:
		f.Type = Null
	case *format.EnumType:
		if plain.physical == format.ByteArray {
			f.Type = String
		}
	default:
		for i, info := range types[:Struct] {
			if info.logical != nil && info.logical.String() == t.String() && info.physical == f.physical && info.length == f.length {
				f.Type = Type(i)
			}
		}
		if f.Type == Bytes {
			f.annotation = t.String()
		}
	}
	return f
}

// logicalOf returns an element's annotation, from the older converted type if
// that is all it has.
func logicalOf(e *footer.Element) format.LogicalTypeValue {
	if e.Logical.Value != nil || !e.Converted.Valid {
		return e.Logical.Value
	}
	millis, micros := format.TimeUnit{Value: &format.MilliSeconds{}}, format.TimeUnit{Value: &format.MicroSeconds{}}
	switch e.Converted.V {
	case deprecated.Decimal:
		return &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}
	case deprecated.TimeMillis:
		return &format.TimeType{IsAdjustedToUTC: true, Unit: millis}
	case deprecated.TimeMicros:
		return &format.TimeType{IsAdjustedToUTC: true, Unit: micros}
	case deprecated.TimestampMillis:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: millis}
	case deprecated.TimestampMicros:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: micros}
	case deprecated.Enum:
		return &format.EnumType{}
	case deprecated.Bson:
		return &format.BsonType{}
	case deprecated.MapKeyValue: // Some writers put it where MAP belongs.
		return &format.MapType{}
	}
	for _, info := range types[Bool:] {
		if info.converted == e.Converted.V {
			return info.logical
		}
	}
	return nil
}
