package canal

import (
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// reserve makes room for a large row in one step. The pipeline allows for base64,
// but Canal writes binary values as Latin-1 text, which is longer.
func reserve(e *change.Event, out *change.Buffer) {
	const large = 32 << 10
	size, binary := 0, false
	for _, image := range [...][]change.Value{e.Before, e.After} {
		for i := range image {
			data := image[i].Data
			size += len(data)
			if len(data) > large && e.Table.Columns[i].Type >= change.Binary {
				size, binary = size+latin1Growth(data), true
			}
		}
	}
	if binary {
		out.Reserve(size + large)
	}
}

// latin1Growth bounds the bytes that data gains as a JSON string.
func latin1Growth(data []byte) (added int) {
	for _, b := range data {
		added += int(growth[b])
	}
	return added
}

var growth = func() (added [256]uint8) {
	for b := range added {
		switch {
		case b < ' ':
			added[b] = uint8(len("u0000"))
		case b >= utf8.RuneSelf || b == '"' || b == '\\':
			added[b] = 1
		}
	}
	return added
}()
