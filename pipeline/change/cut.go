package change

// A CutError is a sender's request to split a batch in two. The sender must not have
// delivered any of the batch. The pipeline then sends Head, and sends Tail once Head is
// durable.
type CutError struct{ Head, Tail *Batch }

func (*CutError) Error() string { return "the batch must be sent in two parts" }

// CutBefore returns a request to end the batch right before the transaction of one of
// its records. It returns nil if that is impossible, or has already been done. The
// batch must be unpacked.
func (b *Batch) CutBefore(record int) *CutError {
	tx, before := b.Records[record].Tx, b.Before
	if before == nil {
		return nil
	}
	found := before(tx)
	if found == nil || found.Seq < b.Checkpoint.FirstSeq {
		return nil
	}
	head, tail := *found, *b.Checkpoint
	head.FirstSeq = tail.FirstSeq
	// Uncaptured transactions use no Seq, but a checkpoint's Seq must increase.
	head.Seq = max(head.Seq, head.FirstSeq+1)
	tail.FirstSeq = head.Seq
	for record > 0 && b.Records[record-1].Tx.Is(tx) {
		record--
	}
	return &CutError{
		Head: &Batch{Records: b.Records[:record:record], Checkpoint: &head, Before: before},
		Tail: &Batch{Records: b.Records[record:], Checkpoint: &tail, Before: func(other *Transaction) *Checkpoint {
			if other.Is(tx) {
				return nil
			}
			return before(other)
		}},
	}
}

// IsCopy reports whether t stands for rows that a snapshot or a repair has read from a
// table. It then has zero length, and the position of the next binlog event.
func (t *Transaction) IsCopy() bool { return t.End == t.Position.Offset }

// Is reports whether two records of a batch belong to the same transaction or snapshot chunk.
func (t *Transaction) Is(other *Transaction) bool {
	return t == other || !t.IsCopy() && !other.IsCopy() && t.Position == other.Position && t.GTID == other.GTID
}
