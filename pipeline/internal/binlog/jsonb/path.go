package jsonb

import (
	"bytes"
	"encoding/hex"
	"math"
	"strings"
	"unicode/utf8"
)

// A step leads from a container to a member: .key, ."key", [3], [last] or [last-3].
type step struct {
	isKey   bool
	key     []byte
	index   int
	fromEnd bool
}

// cutStep reads the first step of a path as the server prints it, which is
// without spaces, wildcards or ranges.
func (p *Patcher) cutStep(path []byte) (s step, rest []byte, ok bool) {
	switch {
	case path[0] == '[':
		index, rest, closed := bytes.Cut(path[1:], []byte("]"))
		s, ok = parseIndex(index)
		return s, rest, ok && closed
	case path[0] != '.' || len(path) == 1:
		return step{}, nil, false
	case path[1] == '"':
		s.isKey = true
		s.key, rest, ok = p.cutQuoted(path[2:])
		return s, rest, ok
	}
	end := 1
	for end < len(path) && path[end] != '.' && path[end] != '[' {
		end++
	}
	return step{isKey: true, key: path[1:end]}, path[end:], end > 1
}

func parseIndex(text []byte) (s step, ok bool) {
	if string(text) == "last" {
		return step{fromEnd: true}, true
	}
	text, s.fromEnd = bytes.CutPrefix(text, []byte("last-"))
	var index int64
	for _, digit := range text {
		if digit < '0' || digit > '9' {
			return step{}, false
		}
		index = min(index*10+int64(digit-'0'), math.MaxInt32)
	}
	s.index = int(index)
	return s, len(text) > 0
}

// cutQuoted reads a JSON string from after its opening quote. The server uses
// \u only for control characters, so there are no surrogates to join.
func (p *Patcher) cutQuoted(text []byte) (key, rest []byte, ok bool) {
	const letters, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	start := len(p.keys)
	for len(text) > 0 {
		switch {
		case text[0] == '"':
			return p.keys[start:], text[1:], true
		case text[0] != '\\':
			p.keys, text = append(p.keys, text[0]), text[1:]
		case len(text) >= 2 && strings.IndexByte(letters, text[1]) >= 0:
			p.keys, text = append(p.keys, meanings[strings.IndexByte(letters, text[1])]), text[2:]
		case len(text) >= 6 && text[1] == 'u':
			var code [2]byte
			if _, err := hex.Decode(code[:], text[2:6]); err != nil {
				return nil, nil, false
			}
			p.keys, text = utf8.AppendRune(p.keys, rune(code[0])<<8|rune(code[1])), text[6:]
		default:
			return nil, nil, false
		}
	}
	return nil, nil, false
}
