package change

// A CutError is a sender's request to get a batch as two. Nothing of the batch may have
// been delivered. The pipeline then sends Head, and Tail once that is durable.
type CutError struct{ Head, Tail *Batch }

func (*CutError) Error() string { return "the batch must be sent in two parts" }

// CutBefore returns a request to end the batch right before the transaction of one
// of its records. It returns nil if that cannot be done, or has been. The batch must
// be unpacked.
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
	// Transactions that are not captured take no Seq, and a checkpoint's must rise.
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
// table. It then has no length, and the position of whatever the binlog has next.
func (t *Transaction) IsCopy() bool { return t.End == t.Position.Offset }

// Is reports whether two records of a batch are of one transaction, or of one chunk of a copy.
func (t *Transaction) Is(other *Transaction) bool {
	return t == other || !t.IsCopy() && !other.IsCopy() && t.Position == other.Position && t.GTID == other.GTID
}
