package column

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// A merge holds a page of every column of every input that overlaps.
	pageSize = 256 << 10
	// Of one value that is absent, about one row group in a hundred is read in vain.
	bloomFalsePositives = 0.01
)

type encoder struct {
	root        *pqschema.GroupNode
	bloom       []int // leaves
	categorical map[int]*arrow.DictionaryType
}

// encode writes vectors to w as a file of one row group.
func (e *encoder) encode(w io.Writer, vectors []*Vector) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("encode a row group: %v", r)
		}
	}()
	out, err := file.NewParquetWriterWithError(w, e.root, file.WithWriterProps(e.properties(vectors)))
	if err != nil {
		return err
	}
	group, err := out.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for _, v := range vectors {
		chunk, err := group.NextColumn()
		if err != nil {
			return err
		}
		if err := writeChunk(chunk, v); err != nil {
			return fmt.Errorf("column %q: %w", v.Leaf.Path, err)
		}
	}
	return out.Close()
}

func (e *encoder) properties(vectors []*Vector) *parquet.WriterProperties {
	props := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Zstd),
		parquet.WithCompressionLevel(1),
		parquet.WithDictionaryDefault(false),
		parquet.WithDataPageSize(pageSize),
		parquet.WithMaxBloomFilterBytes(16 << 20),
		parquet.WithBloomFilterFPP(bloomFalsePositives),
	}
	// The library knows a column by its names joined with dots. Where "a.b" meets
	// field b of struct a, both get the defaults.
	uses := make(map[string]int, len(vectors))
	for _, v := range vectors {
		uses[parquet.ColumnPath(v.Leaf.Path).String()]++
	}
	for i, v := range vectors {
		path := parquet.ColumnPath(v.Leaf.Path).String()
		if uses[path] > 1 {
			continue
		}
		encoding, dictionary := pickEncoding(v)
		if v.Leaf.Type.V == format.ByteArray && e.categorical[i] != nil {
			encoding, dictionary = parquet.Encodings.Plain, true
			props = append(props, parquet.WithDictionaryPageSizeLimit(math.MaxInt32))
		}
		props = append(props, parquet.WithEncodingFor(path, encoding), parquet.WithDictionaryFor(path, dictionary))
		if slices.Contains(e.bloom, i) {
			props = append(props, parquet.WithBloomFilterEnabledFor(path, true), parquet.WithBloomFilterNDVFor(path, int64(max(v.Len(), 1))))
		}
	}
	return parquet.NewWriterProperties(props...)
}

func writeChunk(chunk file.ColumnChunkWriter, v *Vector) (err error) {
	def, rep := v.Def, v.Rep
	if v.Leaf.Def == 0 {
		def = nil
	}
	if v.Leaf.Rep == 0 {
		rep = nil
	}
	switch c := chunk.(type) {
	case *file.BooleanColumnChunkWriter:
		_, err = c.WriteBatch(Cast[bool](v.Data), def, rep)
	case *file.Int32ColumnChunkWriter:
		_, err = c.WriteBatch(Cast[int32](v.Data), def, rep)
	case *file.Int64ColumnChunkWriter:
		_, err = c.WriteBatch(Cast[int64](v.Data), def, rep)
	case *file.Int96ColumnChunkWriter:
		_, err = c.WriteBatch(Cast[parquet.Int96](v.Data), def, rep)
	case *file.Float32ColumnChunkWriter:
		_, err = c.WriteBatch(Cast[float32](v.Data), def, rep)
	case *file.Float64ColumnChunkWriter:
		_, err = c.WriteBatch(Cast[float64](v.Data), def, rep)
	case *file.FixedLenByteArrayColumnChunkWriter:
		_, err = c.WriteBatch(views[parquet.FixedLenByteArray](v), def, rep)
	case *file.ByteArrayColumnChunkWriter:
		if c.SupportsArrowOffsets() {
			_, err = c.WriteBatchArrow(v.Data, v.Offsets, def, rep)
		} else {
			_, err = c.WriteBatch(views[parquet.ByteArray](v), def, rep)
		}
	}
	return err
}

func views[T ~[]byte](v *Vector) []T {
	values := make([]T, v.Len())
	for i := range values {
		values[i] = v.Value(i)
	}
	return values
}
