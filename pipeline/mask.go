package pipeline

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"strconv"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Mask replaces a column's values before any encoder sees them. NULL stays
// NULL. The zero Mask makes every value NULL.
type Mask struct {
	// Text, if set, replaces every value.
	Text *string
	// HashKey, if set, replaces a value by the HMAC-SHA256 of its text, in hex.
	HashKey []byte
}

// column returns a column's definition after masking.
func (m *Mask) column(c change.Column) change.Column {
	length := hex.EncodedLen(sha256.Size)
	switch {
	case m.HashKey != nil:
	case m.Text != nil:
		length = max(utf8.RuneCountInString(*m.Text), 1)
	default:
		c.Nullable, c.Default = true, nil
		return c
	}
	return change.Column{
		Name: c.Name, Type: change.VarChar, Declared: "varchar(" + strconv.Itoa(length) + ")", Length: length,
		Nullable: c.Nullable, Charset: "utf8mb4",
	}
}

// hidesChange reports whether two different values are the same once masked.
func (m *Mask) hidesChange(a, b change.Value) bool {
	return m.HashKey == nil && (m.Text == nil || a.State == b.State)
}

type maskedColumn struct {
	index int
	*Mask
}

// masker applies masks for one goroutine.
type masker struct {
	hashes  map[*Mask]hash.Hash
	scratch []byte
}

// apply masks the images of one row in place.
func (m *masker) apply(p *projection, before, after []change.Value) {
	m.scratch = m.scratch[:0]
	for _, image := range [...][]change.Value{before, after} {
		for _, column := range p.masks {
			if image != nil && image[column.index].State == change.Present {
				image[column.index] = m.value(column.Mask, &p.stored.Columns[column.index], image[column.index])
			}
		}
	}
}

func (m *masker) value(mask *Mask, column *change.Column, v change.Value) change.Value {
	start := len(m.scratch)
	switch {
	case mask.HashKey != nil:
		digest := m.digest(mask, column, v)
		start = len(m.scratch)
		m.scratch = hex.AppendEncode(m.scratch, digest)
	case mask.Text != nil:
		m.scratch = append(m.scratch, *mask.Text...)
	default:
		return change.Value{State: change.Null}
	}
	return change.Value{State: change.Present, Data: m.scratch[start:]}
}

// digest hashes a number's decimal digits. So an INT and a VARCHAR that join still join
// after masking, and widening a column changes no hash.
func (m *masker) digest(mask *Mask, column *change.Column, v change.Value) []byte {
	h := m.hashes[mask]
	if h == nil {
		if m.hashes == nil {
			m.hashes = map[*Mask]hash.Hash{}
		}
		h = hmac.New(sha256.New, mask.HashKey)
		m.hashes[mask] = h
	}
	start := len(m.scratch)
	switch column.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Year, change.Bit:
		if column.Unsigned || column.Type == change.Bit {
			m.scratch = strconv.AppendUint(m.scratch, v.Num, 10)
		} else {
			m.scratch = strconv.AppendInt(m.scratch, int64(v.Num), 10)
		}
	case change.Float, change.Double:
		m.scratch = strconv.AppendFloat(m.scratch, v.Float(), 'g', -1, 64)
	}
	h.Reset()
	h.Write(m.scratch[start:])
	h.Write(v.Data)
	m.scratch = h.Sum(m.scratch[:start])
	return m.scratch[start:]
}
