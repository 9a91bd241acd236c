package canal

import (
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// keyReader is what the readers of both formats share.
type keyReader struct {
	format.PlainKeys
	zone *time.Location
}

// AsKey undoes appendText, because keys are written as in the json format.
func (r *keyReader) AsKey(column *change.Column, value []byte) []byte {
	text := format.Unquote(value)
	v := change.Value{State: change.Present, Data: text}
	number, _ := strconv.ParseUint(string(text), 10, 64)
	switch column.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Bit:
		return text
	case change.Year:
		v.Num = number
	case change.Float, change.Double:
		f, _ := strconv.ParseFloat(string(text), 64)
		if column.Type == change.Float {
			return format.AppendFloat(nil, float64(float32(f)), 32)
		}
		return format.AppendFloat(nil, f, 64)
	case change.Enum, change.Set:
		var labels []string
		for i, label := range column.Labels {
			if column.Type == change.Enum && number == uint64(i)+1 || column.Type == change.Set && number>>i&1 == 1 {
				labels = append(labels, label)
			}
		}
		v.Data = []byte(strings.Join(labels, ","))
	case change.Timestamp:
		if shifts(text, r.zone) {
			instant, _ := time.ParseInLocation(time.DateTime, string(text), r.zone)
			v.Data = append(instant.UTC().AppendFormat(nil, time.DateTime), text[len(time.DateTime):]...)
		}
	case change.Binary, change.VarBinary, change.Blob, change.Geometry:
		v.Data = nil
		for _, b := range string(text) {
			v.Data = append(v.Data, byte(b))
		}
	}
	return (&format.Field{Type: column.Type}).AppendValue(nil, &v)
}

var rowOps = map[eventType]change.Op{insertEvent: change.Insert, updateEvent: change.Update, deleteEvent: change.Delete}

type flatReader struct{ keyReader }

// NewJSONReader returns a canal-json reader for one goroutine.
func NewJSONReader(options Options) format.Reader { return &flatReader{keyReader{zone: options.Zone}} }

func (*flatReader) Read(value []byte) (m format.Message, err error) {
	message, _ := format.Parse(value) // invalid JSON has no members
	err = format.ErrForeign
	for member := range message.Members {
		switch string(member.Name) {
		case "isDdl":
			err = nil
		case "type":
			for kind := insertEvent; kind <= deleteEvent; kind++ {
				if string(format.Unquote(member.Value)) == eventTypeNames[kind] {
					m.Op = rowOps[kind]
				}
			}
		case "database":
			m.Table.Database = member.Text()
		case "table":
			m.Table.Name = member.Text()
		case "sql":
			m.Statement = member.Text()
		case "data":
			m.Row = member.Get("")
		case "old":
			m.Old = member.Get("")
		}
	}
	return m, err
}

// packetReader converts images to their canal-json form.
type packetReader struct {
	keyReader
	row, old []byte
}

// NewProtobufReader returns a canal-protobuf reader for one goroutine.
func NewProtobufReader(options Options) format.Reader {
	return &packetReader{keyReader: keyReader{zone: options.Zone}}
}

func (r *packetReader) Read(value []byte) (m format.Message, err error) {
	packet := wireMessage(value)
	if packet.number(packetType) != messagesPacket {
		return m, format.ErrForeign
	}
	for number, entry := range packet.get(packetBody).fields {
		if number != messagesAll || entry.number(entryType) != dataEntry {
			continue
		}
		header, rowChange := entry.get(entryHeader), entry.get(entryStoreValue)
		row := rowChange.get(changeRowDatas)
		r.row, r.old = appendImage(r.row[:0], row, rowAfter), appendImage(r.old[:0], row, rowBefore)
		return format.Message{
			Op:    rowOps[eventType(rowChange.number(changeEventType))],
			Table: change.TableName{Database: string(header.get(headerSchemaName)), Name: string(header.get(headerTableName))},
			Row:   format.Member{Value: r.row}, Old: format.Member{Value: r.old}, Statement: string(rowChange.get(changeSQL)),
		}, nil
	}
	return m, format.ErrForeign
}

func appendImage(dst []byte, row wireMessage, image protowire.Number) []byte {
	for number, column := range row.fields {
		if number != image {
			continue
		}
		dst = append(format.AppendText(append(dst, ','), column.get(columnName)), ':')
		if column.number(columnIsNull) != 0 {
			dst = append(dst, "null"...)
		} else {
			dst = format.AppendText(dst, column.get(columnValue))
		}
	}
	return jsontext.CloseObject(dst, 0)
}

// wireMessage is a protobuf message. Reading stops at the first damaged field.
type wireMessage []byte

// fields yields each field's content, or its encoded number.
func (m wireMessage) fields(yield func(protowire.Number, wireMessage) bool) {
	for len(m) > 0 {
		number, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			return
		}
		_, _, tagSize := protowire.ConsumeTag(m)
		content := m[tagSize:size]
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(content)
		}
		m = m[size:]
		if !yield(number, content) {
			return
		}
	}
}

func (m wireMessage) get(wanted protowire.Number) wireMessage {
	for number, content := range m.fields {
		if number == wanted {
			return content
		}
	}
	return nil
}

func (m wireMessage) number(wanted protowire.Number) uint64 {
	number, _ := protowire.ConsumeVarint(m.get(wanted))
	return number
}
