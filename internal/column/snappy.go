package column

import "github.com/apache/arrow-go/v18/parquet/compress"

// Spark writes a version 2 page of nothing but nulls with no bytes to decompress,
// and the library's Snappy calls that corrupt. Its codecs can only be replaced
// for the whole process; this one differs in nothing else.
func init() {
	codec, _ := compress.GetCodec(compress.Codecs.Snappy)
	if codec, ok := codec.(streamingCodec); ok {
		compress.RegisterCodec(compress.Codecs.Snappy, snappy{codec})
	}
}

type streamingCodec interface {
	compress.StreamingCodec
	compress.ErrorCodec
}

type snappy struct{ streamingCodec }

func (s snappy) DecodeWithError(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return s.streamingCodec.DecodeWithError(dst, src)
}
