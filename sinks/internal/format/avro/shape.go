package avro

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// shape is the part of a schema that reading needs. It supports the types that schemaOf writes.
type shape struct {
	kind string // a type's word, or "union"
	// parts are a record's fields, a union's branches, or an array's item.
	parts  []*shape
	labels []string // of a record's fields
}

// parseShape returns nil for a schema that it does not understand.
func parseShape(schema string) *shape {
	root, _ := format.Parse([]byte(schema))
	return records{}.parse(root)
}

// records holds the fully parsed record types by name, so that none can contain itself.
type records map[string]*shape

func (known records) parse(schema format.Member) *shape {
	s := &shape{kind: schema.Text()}
	if kind := schema.Get("type"); kind.Value != nil {
		s.kind = kind.Text()
	}
	switch s.kind {
	case "null", "boolean", "int", "long", "float", "double", "string", "bytes":
	case "array":
		s.parts = []*shape{known.parse(schema.Get("items"))}
	case "record":
		for field := range schema.Get("fields").Members {
			s.parts, s.labels = append(s.parts, known.parse(field.Get("type"))), append(s.labels, format.Label(field.Get("name").Text()))
		}
	case "":
		s.kind = "union"
		for branch := range schema.Members {
			s.parts = append(s.parts, known.parse(branch))
		}
		if s.parts == nil {
			return nil
		}
	default:
		return known[s.kind[strings.LastIndexByte(s.kind, '.')+1:]]
	}
	if slices.Contains(s.parts, nil) {
		return nil
	}
	if s.kind == "record" {
		known[schema.Get("name").Text()] = s
	}
	return s
}

// transcode appends the JSON of one whole value.
func (s *shape) transcode(dst, data []byte) ([]byte, error) {
	// Nulls take no bytes, so the input's size alone does not bound the output.
	t := transcoder{data: data, out: dst, most: len(dst) + 16*len(data) + 1<<20}
	t.value(s)
	if t.failed || len(t.data) > 0 {
		return dst, format.ErrForeign
	}
	return t.out, nil
}

type transcoder struct {
	data, out []byte
	most      int
	failed    bool
}

func (t *transcoder) value(s *shape) {
	t.failed = t.failed || len(t.out) > t.most
	if t.failed {
		return
	}
	switch s.kind {
	case "null":
		t.out = append(t.out, "null"...)
	case "boolean":
		t.out = strconv.AppendBool(t.out, t.long() != 0)
	case "int", "long":
		t.out = strconv.AppendInt(t.out, t.long(), 10)
	case "float":
		t.float(float64(math.Float32frombits(uint32(t.fixed(4)))), 32)
	case "double":
		t.float(math.Float64frombits(t.fixed(8)), 64)
	case "string":
		t.out = format.AppendText(t.out, t.take(t.long()))
	case "bytes":
		t.out = append(base64.StdEncoding.AppendEncode(append(t.out, '"'), t.take(t.long())), '"')
	case "union":
		if branch := uint64(t.long()); branch < uint64(len(s.parts)) {
			t.value(s.parts[branch])
		} else {
			t.failed = true
		}
	case "record":
		start := len(t.out)
		for i, field := range s.parts {
			t.out = append(t.out, s.labels[i]...)
			t.value(field)
		}
		t.out = jsontext.CloseObject(t.out, start)
	case "array":
		t.array(s.parts[0])
	}
}

func (t *transcoder) array(item *shape) {
	t.out = append(t.out, '[')
	start := len(t.out)
	for count := t.long(); count != 0 && !t.failed; count = t.long() {
		for t.failed = count < 0; count > 0 && !t.failed; count-- {
			if len(t.out) > start {
				t.out = append(t.out, ',')
			}
			t.value(item)
		}
	}
	t.out = append(t.out, ']')
}

// float writes a string, because JSON has no number for some values.
func (t *transcoder) float(f float64, size int) {
	t.out = append(strconv.AppendFloat(append(t.out, '"'), f, 'g', -1, size), '"')
}

func (t *transcoder) long() int64 {
	number, size := binary.Varint(t.data)
	if size <= 0 {
		t.failed = true
		return 0
	}
	t.data = t.data[size:]
	return number
}

func (t *transcoder) fixed(size int64) uint64 {
	var wide [8]byte
	copy(wide[:], t.take(size))
	return binary.LittleEndian.Uint64(wide[:])
}

func (t *transcoder) take(size int64) (taken []byte) {
	if size < 0 || size > int64(len(t.data)) {
		t.failed = true
		return nil
	}
	taken, t.data = t.data[:size], t.data[size:]
	return taken
}
