package segment

const arenaBlock = 256 << 10

// arena allocates bytes that stay valid until reset. One growing slice would not work:
// records would point into every old backing array, and retain five times its size.
type arena struct {
	blocks [][]byte
	used   int    // of the blocks
	free   []byte // the rest of the last used one
}

// take returns size uninitialized bytes.
func (a *arena) take(size int) []byte {
	if size > arenaBlock/4 {
		return make([]byte, size)
	}
	if size > len(a.free) || a.free == nil {
		if a.used == len(a.blocks) {
			a.blocks = append(a.blocks, make([]byte, arenaBlock))
		}
		a.free = a.blocks[a.used]
		a.used++
	}
	taken := a.free[:size:size]
	a.free = a.free[size:]
	return taken
}

func (a *arena) reset() { a.used, a.free = 0, nil }
