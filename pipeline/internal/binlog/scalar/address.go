package scalar

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"strconv"
)

// AppendUUID appends a UUID in lower case with its four dashes.
func AppendUUID(dst []byte, uuid [16]byte) []byte {
	dst = hex.AppendEncode(dst, uuid[:4])
	for i := 4; i < 10; i += 2 {
		dst = hex.AppendEncode(append(dst, '-'), uuid[i:i+2])
	}
	return hex.AppendEncode(append(dst, '-'), uuid[10:])
}

// AppendInet4 appends MariaDB's INET4.
func AppendInet4(dst []byte, address [4]byte) []byte { return netip.AddrFrom4(address).AppendTo(dst) }

// AppendInet6 appends MariaDB's INET6. Unlike RFC 5952, it shortens a single zero
// group too, and writes an IPv4-compatible address with dots.
func AppendInet6(dst []byte, address [16]byte) []byte {
	var groups [8]uint16
	gapStart, gapSize := -1, 0 // the first of the longest runs of zeros
	for i, run := 0, 0; i < len(groups); i++ {
		groups[i] = binary.BigEndian.Uint16(address[2*i:])
		if groups[i] != 0 {
			run = 0
			continue
		}
		run++
		if run > gapSize {
			gapStart, gapSize = i+1-run, run
		}
	}
	endsInIPv4 := gapStart == 0 && (gapSize == 6 || gapSize == 5 && groups[5] == 0xffff)
	for i := 0; i < len(groups); i++ {
		if i == gapStart {
			dst = append(dst, "::"...)
			i += gapSize - 1
			continue
		}
		if i > 0 && i != gapStart+gapSize {
			dst = append(dst, ':')
		}
		if i == 6 && endsInIPv4 {
			return AppendInet4(dst, [4]byte(address[12:]))
		}
		dst = strconv.AppendUint(dst, uint64(groups[i]), 16)
	}
	return dst
}
