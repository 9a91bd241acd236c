package segment

import (
	"encoding/base64"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// encoder writes records as lines. Members have a fixed order and most are omitted when
// zero. The key follows its size and the value comes last, so that the decoder finds
// both without parsing them.
type encoder struct {
	// tx is the transaction that txText describes. Its memory is borrowed with the
	// batch, so it must be forgotten before the next one.
	tx     *change.Transaction
	txText []byte
}

func appendLineStart(dst []byte, n uint64) []byte {
	return strconv.AppendUint(append(dst, `{"n":`...), n, 10)
}

func (e *encoder) appendLine(dst []byte, n uint64, sink string, r *change.Record) []byte {
	start := len(dst)
	dst = e.appendUpToValue(dst, n, sink, r)
	if embeddable(r.Value) {
		dst = append(append(dst, valueLabel...), r.Value...)
	} else {
		dst = appendBase64(dst, valueBase64Label, r.Value)
	}
	return seal(dst, start)
}

const (
	valueLabel       = `,"value":`
	valueBase64Label = `,"value_base64":`
)

// writeLine gives put the same line in pieces, without a copy of its value. It
// overwrites scratch.
func (e *encoder) writeLine(put func([]byte) error, scratch []byte, n uint64, sink string, r *change.Record) (err error) {
	var checksum uint32
	add := func(piece []byte) {
		if err == nil {
			checksum, err = crc32.Update(checksum, castagnoli, piece), put(piece)
		}
	}
	scratch = e.appendUpToValue(scratch[:0], n, sink, r)
	if embeddable(r.Value) {
		add(append(scratch, valueLabel...))
		add(r.Value)
	} else {
		add(append(scratch, valueBase64Label+`"`...))
		const unpadded = flushAt / 4 * 3
		for piece := range slices.Chunk(r.Value, unpadded) {
			scratch = base64.StdEncoding.AppendEncode(scratch[:0], piece)
			add(scratch)
		}
		add([]byte{'"'})
	}
	add(appendSeal(scratch[:0], checksum))
	return err
}

func (e *encoder) appendUpToValue(dst []byte, n uint64, sink string, r *change.Record) []byte {
	dst = appendName(append(appendLineStart(dst, n), `,"op":`...), string([]byte{byte(r.Op)}))
	dst = appendText(dst, `,"db":`, r.Table.Database)
	dst = appendText(dst, `,"table":`, r.Table.Name)
	dst = appendNumber(dst, `,"row":`, r.Row)
	if r.Tx != nil {
		if r.Tx != e.tx {
			e.tx, e.txText = r.Tx, appendTransaction(e.txText[:0], r.Tx)
		}
		dst = append(dst, e.txText...)
	}
	dst = appendText(dst, `,"sink":`, sink)
	dst = appendText(dst, `,"topic":`, r.Route.Topic)
	dst = appendNumber(dst, `,"hash":`, uint64(r.Route.Hash))
	if r.Route.Broadcast {
		dst = append(dst, `,"broadcast":true`...)
	}
	dst = appendNumber(dst, `,"timestamp":`, uint64(max(r.Timestamp, 0)))
	dst = appendHeaders(dst, r.Headers)
	if embeddable(r.Key) {
		dst = appendNumber(dst, `,"key_size":`, uint64(len(r.Key)))
		dst = append(append(dst, `,"key":`...), r.Key...)
	} else {
		dst = appendBase64(dst, `,"key_base64":`, r.Key)
	}
	return dst
}

func appendTransaction(dst []byte, tx *change.Transaction) []byte {
	dst = appendName(append(dst, `,"tx":{"file":`...), tx.Position.File)
	dst = appendNumber(dst, `,"pos":`, tx.Position.Offset)
	dst = appendNumber(dst, `,"end":`, tx.End)
	if !tx.GTID.IsZero() {
		// The server's own characters for a GTID need no escapes.
		dst = append(tx.GTID.Append(append(dst, `,"gtid":"`...)), '"')
	}
	dst = appendNumber(dst, `,"server_id":`, uint64(tx.ServerID))
	if !tx.Time.IsZero() {
		dst = append(tx.Time.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	}
	dst = appendNumber(dst, `,"xid":`, tx.XID)
	dst = appendNumber(dst, `,"thread":`, uint64(tx.Thread))
	return append(dst, '}')
}

func appendHeaders(dst []byte, headers []change.Header) []byte {
	if len(headers) == 0 {
		return dst
	}
	before := `,"headers":[{"key":`
	for _, header := range headers {
		dst = appendName(append(dst, before...), header.Key)
		dst = appendBase64(dst, `,"value_base64":`, header.Value)
		before = `},{"key":`
	}
	return append(dst, `}]`...)
}

func appendText(dst []byte, label, text string) []byte {
	if text == "" {
		return dst
	}
	return appendName(append(dst, label...), text)
}

func appendNumber(dst []byte, label string, number uint64) []byte {
	if number == 0 {
		return dst
	}
	return strconv.AppendUint(append(dst, label...), number, 10)
}

// appendBase64 omits nil data, but writes empty data.
func appendBase64(dst []byte, label string, data []byte) []byte {
	if data == nil {
		return dst
	}
	return append(base64.StdEncoding.AppendEncode(append(append(dst, label...), '"'), data), '"')
}
