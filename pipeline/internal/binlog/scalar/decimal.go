package scalar

// A DECIMAL is stored as big-endian groups of nine digits, counted outwards from
// the point, with a shorter group at each end. The top bit is set for a positive
// number; a negative one has every bit inverted.
const groupDigits = 9

var groupSizes = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

// DecimalSize returns the stored size of a DECIMAL. The scale must not exceed
// the precision.
func DecimalSize(precision, scale int) int {
	whole := precision - scale
	return whole/groupDigits*4 + groupSizes[whole%groupDigits] + scale/groupDigits*4 + groupSizes[scale%groupDigits]
}

// AppendDecimal appends a DECIMAL, whose stored form must have DecimalSize bytes,
// and at least one. It reports whether that form is valid.
func AppendDecimal(dst, stored []byte, precision, scale int) ([]byte, bool) {
	groups := decimalGroups{rest: stored, sign: 0x80}
	if stored[0]&0x80 == 0 {
		groups.invert = 0xff
		dst = append(dst, '-')
	}
	start := len(dst)
	for left := precision - scale; left > 0; {
		digits := (left-1)%groupDigits + 1
		left -= digits
		n := groups.next(digits)
		if len(dst) == start { // no leading zeros
			for digits > 0 && n < powersOfTen[digits-1] {
				digits--
			}
		}
		dst = appendDigits(dst, n, digits)
	}
	if len(dst) == start {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		digits := min(left, groupDigits)
		dst = appendDigits(dst, groups.next(digits), digits)
	}
	return dst, !groups.invalid
}

func appendDigits(dst []byte, n uint32, digits int) []byte {
	dst, added := extend(dst, digits)
	putDigits(added, n)
	return dst
}

type decimalGroups struct {
	rest         []byte
	invert, sign byte
	invalid      bool
}

func (g *decimalGroups) next(digits int) uint32 {
	size := groupSizes[digits]
	n := uint32(g.rest[0] ^ g.invert ^ g.sign)
	for _, b := range g.rest[1:size] {
		n = n<<8 | uint32(b^g.invert)
	}
	g.rest, g.sign = g.rest[size:], 0
	if n >= powersOfTen[digits] {
		g.invalid = true
	}
	return n
}
