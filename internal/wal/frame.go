package wal

import (
	"encoding/binary"
	"hash/crc32"
)

// A frame is a header and a payload. The header holds, little-endian:
//
//	0   magic, which ends in the format's version
//	4   the payload's length
//	8   sequence number
//	16  time, in microseconds since 1970
//	24  the payload's CRC-32C
//	28  the CRC-32C of the log's name and of all the above
//
// The header's own checksum tells a torn write from a damaged length. The name
// in it keeps a payload from passing for a frame when a reader skips damage.
const (
	magic      = "SWL1"
	headerSize = 32
)

type header struct {
	length    uint32
	seq, time int64
	sum       uint32
}

func checksum(seed uint32, data []byte) uint32 {
	return crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), data)
}

func (h header) encode(salt uint32) []byte {
	b := append(make([]byte, 0, headerSize), magic...)
	b = binary.LittleEndian.AppendUint32(b, h.length)
	b = binary.LittleEndian.AppendUint64(b, uint64(h.seq))
	b = binary.LittleEndian.AppendUint64(b, uint64(h.time))
	b = binary.LittleEndian.AppendUint32(b, h.sum)
	return binary.LittleEndian.AppendUint32(b, checksum(salt, b))
}

func decodeHeader(b []byte, salt uint32) (h header, ok bool) {
	if len(b) < headerSize || string(b[:4]) != magic || binary.LittleEndian.Uint32(b[28:]) != checksum(salt, b[:28]) {
		return header{}, false
	}
	return header{
		length: binary.LittleEndian.Uint32(b[4:]),
		seq:    int64(binary.LittleEndian.Uint64(b[8:])),
		time:   int64(binary.LittleEndian.Uint64(b[16:])),
		sum:    binary.LittleEndian.Uint32(b[24:]),
	}, true
}
