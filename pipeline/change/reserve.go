package change

import "runtime/debug"

// hugeBuffer is the size from which a garbage collection costs less than filling the buffer.
const hugeBuffer = 16 << 20

// Reserve grows the capacity of Bytes by the given amount in one step. An Encoder calls
// it for a row that it knows to be large, because append grows in steps that each leave
// a copy as garbage.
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
