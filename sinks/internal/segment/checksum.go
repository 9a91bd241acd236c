package segment

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrDamaged marks errors about committed bytes that are missing or altered.
var ErrDamaged = errors.New("the dump is damaged")

var (
	errChecksum = errors.New("the checksum does not match")
	errShort    = errors.New("the file ends before its committed length")
	errMissing  = errors.New("the file is missing")
)

// damaged describes damage at a file, or at one of its lines if line is not 0.
func damaged(path string, line int, cause error) error {
	if line > 0 {
		path = fmt.Sprintf("%s line %d", path, line)
	}
	return fmt.Errorf("%w: %s: %w; restore the directory from a backup. "+
		"Moving the dump aside instead skips changes, unless you set the new dump's start with `millrace position set --sink`", ErrDamaged, path, cause)
}

// A line ends with a seal: the CRC-32C of everything before it.
const (
	sealStart = `,"crc":"`
	sealEnd   = "\"}\n"
	sealSize  = len(sealStart) + 8 + len(sealEnd)
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal ends the unclosed JSON object at dst[start:] as a line.
func seal(dst []byte, start int) []byte {
	return appendSeal(dst, crc32.Checksum(dst[start:], castagnoli))
}

func appendSeal(dst []byte, checksum uint32) []byte {
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], checksum)
	return append(hex.AppendEncode(append(dst, sealStart...), sum[:]), sealEnd...)
}

// unseal checks a line and returns it without its seal.
func unseal(line []byte) ([]byte, error) {
	if len(line) < sealSize {
		return nil, errChecksum
	}
	var want [sealSize]byte
	body := line[:len(line)-sealSize]
	if !bytes.Equal(line[len(body):], appendSeal(want[:0], crc32.Checksum(body, castagnoli))) {
		return nil, errChecksum
	}
	return body, nil
}

// appendObject appends a struct as a line. It must have a member.
func appendObject(dst []byte, object any) ([]byte, error) {
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return seal(append(dst, text[:len(text)-1]...), len(dst)), nil
}
