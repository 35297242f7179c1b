package column

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/parquet-go/parquet-go/format"
)

// pickEncoding chooses for one chunk. It keeps to what Spark and Trino read,
// which rules out BYTE_STREAM_SPLIT.
func pickEncoding(v *Vector) (encoding parquet.Encoding, dictionary bool) {
	switch v.Leaf.Type.V {
	case format.Boolean:
		return parquet.Encodings.Plain, false
	case format.Int32, format.Int64:
		if repetitive(v) {
			return parquet.Encodings.Plain, true
		}
		return parquet.Encodings.DeltaBinaryPacked, false
	case format.Float:
		return parquet.Encodings.Plain, repetitive(v) && !slices.ContainsFunc(Cast[float32](v.Data), equivocal)
	case format.Double:
		return parquet.Encodings.Plain, repetitive(v) && !slices.ContainsFunc(Cast[float64](v.Data), equivocal)
	case format.ByteArray:
		// pyarrow cannot load the delta encoding as a dictionary, so it is kept for
		// columns of which it is plain that nobody would want that.
		if dictionary = repetitive(v); dictionary || v.Len() < 16<<10 {
			return parquet.Encodings.Plain, dictionary
		}
		return parquet.Encodings.DeltaLengthByteArray, false
	}
	return parquet.Encodings.Plain, false
}

// equivocal floats are those that a dictionary, going by ==, could swap for others.
func equivocal[F float32 | float64](f F) bool {
	return math.IsNaN(float64(f)) || f == 0 && math.Signbit(float64(f))
}

// repetitive reports whether values come up four times each, or more. Building a
// dictionary for the others is the slowest thing that a writer can do.
//
// It goes by the birthday problem: among s samples of k equally likely values,
// about s²/2k pairs are equal.
func repetitive(v *Vector) bool {
	n := v.Len()
	if n < 16 {
		return false
	}
	samples := min(n, int(4*math.Sqrt(float64(n))))
	seed := maphash.MakeSeed()
	seen := make(map[uint64]struct{}, samples)
	for i := range samples {
		seen[maphash.Bytes(seed, v.Value(i*n/samples))] = struct{}{}
	}
	repeats := samples - len(seen)
	return repeats > samples/2 || repeats > 0 && samples*samples/(2*repeats) <= n/4
}

// CheckCategories refuses a row group with more distinct values than a dictionary
// with narrow indices, as pandas writes, can number. pyarrow would refuse the file.
func (v *Vector) CheckCategories(t *arrow.DictionaryType) error {
	bits := t.IndexType.(arrow.FixedWidthDataType).BitWidth()
	if arrow.IsSignedInteger(t.IndexType.ID()) {
		bits--
	}
	seen := map[string]bool{}
	for i := 0; i < v.Len() && bits < 31; i++ {
		if !seen[string(v.Value(i))] {
			seen[string(v.Value(i))] = true
		}
		if len(seen) > 1<<bits {
			return fmt.Errorf("the file's Arrow schema allows %d distinct values in a row group", 1<<bits)
		}
	}
	return nil
}
