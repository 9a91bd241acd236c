package avro

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/http"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// reader turns Avro into JSON by the schema that it was written with, so that a
// value reads the same under each version of its table.
type reader struct {
	format.Reader
	transcoder *Transcoder
	fieldName  func(column string) string
	jsonKeys   bool
	key, value []byte
}

// A Transcoder turns Avro in Confluent's wire format into JSON. It is not safe for concurrent use.
type Transcoder struct {
	registry *Registry
	// shapes holds nil for an id that has no usable schema.
	shapes map[uint32]*shape
}

// NewTranscoder returns a Transcoder that asks a registry for schemas.
func NewTranscoder(registry *Registry) *Transcoder {
	return &Transcoder{registry, map[uint32]*shape{}}
}

// cachedShapes bounds the cache, which a topic of foreign data could otherwise fill.
const cachedShapes = 4096

// NewReader returns a reader for one goroutine. json must be a reader of the same
// values in JSON. fieldName is the encoder's, and may be nil. With jsonKeys, only
// values are Avro.
func NewReader(registry *Registry, json format.Reader, fieldName func(column string) string, jsonKeys bool) format.Reader {
	return &reader{Reader: json, transcoder: NewTranscoder(registry), fieldName: fieldName, jsonKeys: jsonKeys}
}

func (r *reader) Read(value []byte) (m format.Message, err error) {
	if r.value, err = r.transcoder.AppendJSON(r.value[:0], value); err != nil {
		return m, err
	}
	m, err = r.Reader.Read(r.value)
	m.Old = format.Member{} // Images are whole, so no update has changed a key.
	return m, err
}

func (r *reader) ReadKey(key []byte) (_ []format.Member, _ change.TableName, err error) {
	if r.jsonKeys {
		return r.Reader.ReadKey(key)
	}
	if r.key, err = r.transcoder.AppendJSON(r.key[:0], key); err != nil {
		return nil, change.TableName{}, err
	}
	return r.Reader.ReadKey(r.key)
}

func (r *reader) Names(column string) (inRow, inKey string) {
	if r.fieldName != nil {
		column = r.fieldName(column)
	}
	if r.jsonKeys {
		return simpleName(column), column
	}
	return simpleName(column), simpleName(column)
}

// AppendJSON fails with format.ErrForeign if data is not Avro with a schema from this registry.
func (r *Transcoder) AppendJSON(dst, data []byte) ([]byte, error) {
	const prefixSize = 5
	if len(data) < prefixSize || data[0] != 0 {
		return dst, format.ErrForeign
	}
	s, err := r.shape(binary.BigEndian.Uint32(data[1:]))
	if err != nil {
		return dst, err
	}
	if s == nil {
		return dst, format.ErrForeign
	}
	return s.transcode(dst, data[prefixSize:])
}

func (r *Transcoder) shape(id uint32) (*shape, error) {
	if s, known := r.shapes[id]; known {
		return s, nil
	}
	schema, err := r.registry.schema(id)
	if err != nil && statusOf(err) != http.StatusNotFound {
		return nil, fmt.Errorf("the schema registry: %w", err)
	}
	if len(r.shapes) == cachedShapes {
		clear(r.shapes)
	}
	r.shapes[id] = parseShape(schema)
	return r.shapes[id], nil
}

// schema fetches a schema in one attempt, subject to the client's timeout.
func (r *Registry) schema(id uint32) (string, error) {
	access, err := r.Access()
	if err != nil {
		return "", err
	}
	client, err := access.client(r.URLs)
	if err != nil {
		return "", err
	}
	found, err := client.SchemaByID(context.Background(), int(id))
	return found.Schema, access.censor(err)
}
