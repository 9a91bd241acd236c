package change

import "runtime/debug"

// hugeBuffer is the size from which a collection costs less than filling the buffer does.
const hugeBuffer = 16 << 20

// Reserve makes room for so many more Bytes in one step. An Encoder that knows a row
// to be large calls it, because append grows in steps that each leave a copy behind.
func (b *Buffer) Reserve(bytes int) {
	if len(b.Bytes)+bytes <= cap(b.Bytes) {
		return
	}
	if len(b.Bytes) == 0 {
		b.Bytes = nil
	}
	if bytes >= hugeBuffer {
		// The copies of the row that earlier stages made are garbage by now.
		debug.FreeOSMemory()
	}
	b.Bytes = append(make([]byte, 0, len(b.Bytes)+bytes), b.Bytes...)
}
