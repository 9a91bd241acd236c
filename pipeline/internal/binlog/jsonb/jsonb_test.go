package jsonb

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"testing"
)

// Package binlog tests valid documents and diffs against real servers. These are the
// ones that no server writes.

// object is {"a": [1, "x"], "bb": 2.5}.
const object = "\x00\x02\x00\x29\x00\x12\x00\x01\x00\x13\x00\x02\x00\x02\x15\x00\x0b\x21\x00abb" +
	"\x02\x00\x0c\x00\x05\x01\x00\x0c\x0a\x00\x01x" + "\x00\x00\x00\x00\x00\x00\x04\x40"

func diff(operation byte, path, operand string) []byte {
	encoded := append([]byte{operation, byte(len(path))}, path...)
	if operation != remove {
		encoded = append(append(encoded, byte(len(operand))), operand...)
	}
	return encoded
}

const seven = "\x05\x07\x00"

// nested returns arrays within arrays, whose entries all point to the same one.
func nested(depth, entries int) []byte {
	data := []byte{0, 0, 4, 0}
	for range depth {
		header := 4 + 3*entries
		outer := binary.LittleEndian.AppendUint16([]byte{byte(entries), 0}, uint16(header+len(data)))
		data = slices.Concat(outer, slices.Repeat([]byte{smallArray, byte(header), 0}, entries), data)
	}
	return append([]byte{smallArray}, data...)
}

func TestDamagedDocuments(t *testing.T) {
	if _, err := Append(nil, nested(100, 1), Style{}); err != nil {
		t.Errorf("the servers' deepest document: %v", err)
	}
	if _, err := Append(nil, nested(5000, 1), Style{}); !errors.Is(err, errTooDeep) {
		t.Errorf("a deep document: %v", err)
	}
	if _, err := Append(nil, nested(100, 2), Style{}); !errors.Is(err, errDamaged) {
		t.Errorf("a document of 2^100 arrays: %v", err)
	}
	for size := 1; size < len(object); size++ {
		if text, err := Append(nil, []byte(object[:size]), Style{}); err == nil {
			t.Errorf("the first %d bytes read as %s", size, text)
		}
	}
}

func TestDiffsThatDoNotFit(t *testing.T) {
	var p Patcher
	for _, test := range []struct {
		diff []byte
		want error
	}{
		{diff(replace, "$.c", seven), errMisfit},
		{diff(remove, "$.a[2]", ""), errMisfit},
		{diff(insert, "$.a", seven), errMisfit},
		{diff(insert, "$.bb.c", seven), errMisfit},
		{diff(remove, "$", ""), errMisfit},
		{diff(replace, "$.a[*]", seven), errDamagedDiff},
		{diff(replace, `$."a`, seven), errDamagedDiff},
		{diff(3, "$.a", seven), errDamagedDiff},
		{diff(replace, "$.a", seven)[:6], errDamagedDiff},
		{diff(replace, "$.a", "\x05"), errDamaged},
		{diff(replace, "$.a[1]", seven), nil},
	} {
		if _, err := p.Append(nil, []byte(object), test.diff, Style{}); !errors.Is(err, test.want) {
			t.Errorf("%q: got %v, want %v", test.diff, err, test.want)
		}
	}
}

func FuzzDocument(f *testing.F) {
	f.Add([]byte(object), slices.Concat(diff(insert, `$."\u0001\n"`, object), diff(remove, "$.a[last-1]", ""), diff(replace, "$.bb", seven)))
	f.Add(nested(4, 1), diff(insert, "$[0][0][3]", "\x0f\xf6\x04\x02\x01\x82\x05"))
	f.Add([]byte("\x0f\x0c\x08\x20\xa1\x07\xfb\x7e\xff\x63\x19"), diff(replace, "$", "\x0f\x0f\x02ab"))
	f.Add([]byte("\x03\x01\x00\x00\x00\x0d\x00\x00\x00\x07\xff\xff\xff\xff"), []byte{})
	var p Patcher
	f.Fuzz(func(t *testing.T, document, diffs []byte) {
		check := func(text []byte, err error) {
			// The longest text for its size is a double's: 34 characters for an entry of 3 bytes.
			if err == nil && (!json.Valid(text) || len(text) > 40*(1+len(document)+len(diffs))) {
				t.Fatalf("printed %q", text)
			}
		}
		check(Append(nil, document, Style{}))
		check(p.Append(nil, document, diffs, Style{}))
	})
}
