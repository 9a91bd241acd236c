package routing

import "encoding/binary"

// Hash returns the number that, modulo a topic's partition count, is the
// partition of key. It is the rule of Kafka's Java client: murmur2 without the
// sign bit. Records with no key all go to partition 0, where they stay in order
// even if the count changes.
func Hash(key []byte) uint32 {
	if key == nil {
		return 0
	}
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		for i, b := range key {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return (h ^ h>>15) & 0x7fffffff
}
