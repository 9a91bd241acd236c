package pipeline

// Limited is a Sink whose destination may be too slow for batches of the full size.
type Limited interface {
	// BatchLimit returns the bytes of records after which a batch should end, or 0 for no
	// limit. It must not block. No transaction is split for it.
	BatchLimit() int64
}

// atLimit reports whether the pending parts have reached some sink's batch limit.
func (s *store) atLimit() bool {
	for i, destination := range s.Destinations {
		limited, ok := destination.Sink.(Limited)
		if !ok {
			continue
		}
		if limit := limited.BatchLimit(); limit > 0 && s.pendingBytes(i) >= limit {
			return true
		}
	}
	return false
}

func (s *store) pendingBytes(destination int) (bytes int64) {
	for _, p := range s.pending {
		bytes += int64(len(p.out[destination].Bytes)) + int64(extentOf(&p.out[destination]).packed)
	}
	return bytes
}
