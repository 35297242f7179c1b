package events

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
)

// number adds a number that is written as JSON has them.
func (r *Rows) number(literal []byte) {
	k, num := parseNumber(literal)
	if k == integer || k == unsigned {
		literal = nil
	}
	r.push(k, num, literal)
}

func parseNumber(literal []byte) (kind, uint64) {
	digits, negative := literal, literal[0] == '-'
	if negative {
		digits = digits[1:]
	}
	var n uint64
	point := 0
	for i, c := range digits {
		if c-'0' <= 9 {
			n = n*10 + uint64(c-'0')
		} else if point = i; c != '.' || len(digits) > 16 {
			return parseFraction(literal)
		}
	}
	if point > 0 {
		// Both sides are exact, so the quotient is the nearest float; and any 15 digits survive in one.
		f := float64(n) / math.Pow10(len(digits)-1-point)
		if negative {
			f = -f
		}
		return fraction, math.Float64bits(f)
	}
	if len(digits) > 19 { // n may have wrapped round.
		if _, err := strconv.ParseUint(string(digits), 10, 64); err != nil {
			return parseFraction(literal)
		}
	}
	switch {
	case negative && n <= 1<<63:
		return integer, -n
	case negative:
		return parseFraction(literal)
	case n > math.MaxInt64:
		return unsigned, n
	}
	return integer, n
}

func parseFraction(literal []byte) (kind, uint64) {
	if f, ok := parseFloat(literal, 64); ok {
		return fraction, math.Float64bits(f)
	}
	return precise, 0
}

// parseFloat reports whether a float holds a number: whether it prints as that
// number again, in its shortest form or with as many digits as were written.
func parseFloat(literal []byte, bitSize int) (float64, bool) {
	f, err := strconv.ParseFloat(string(literal), bitSize)
	if err != nil {
		return 0, false
	}
	var written, printed, scratch [40]byte
	want, exponent := significant(written[:0], literal)
	for _, precision := range [...]int{-1, len(want) - 1} {
		if got, e := significant(printed[:0], strconv.AppendFloat(scratch[:0], f, 'e', precision, bitSize)); e == exponent && bytes.Equal(got, want) {
			return f, true
		}
	}
	return 0, false
}

// significant appends to digits those of a number, with no zeros at either end,
// and returns the power of ten of the last.
func significant(digits, literal []byte) (_ []byte, exponent int) {
	point := false
scan:
	for i, c := range literal {
		switch c {
		case '-':
		case '.':
			point = true
		case 'e', 'E':
			// One that is out of range comes back as the nearest that is not.
			e, _ := strconv.ParseInt(string(literal[i+1:]), 10, 32)
			exponent += int(e)
			break scan
		default:
			if point {
				exponent--
			}
			if c != '0' || len(digits) > 0 {
				digits = append(digits, c)
			}
		}
	}
	if len(digits) == 0 {
		return digits, 0
	}
	for ; digits[len(digits)-1] == '0'; exponent++ {
		digits = digits[:len(digits)-1]
	}
	return digits, exponent
}

// scaled returns a number times 10^scale, if that is whole and has at most
// precision digits.
func scaled(literal []byte, precision, scale int) (*big.Int, bool) {
	digits, exponent := significant(nil, literal)
	if len(digits) == 0 {
		return new(big.Int), true
	}
	if exponent += scale; exponent < 0 || len(digits)+exponent > precision {
		return nil, false
	}
	n, ok := new(big.Int).SetString(string(append(digits, bytes.Repeat([]byte{'0'}, exponent)...)), 10)
	if ok && literal[0] == '-' {
		n.Neg(n)
	}
	return n, ok
}
