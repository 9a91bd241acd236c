package history

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Question identifies a definition that a transaction needs and that the binlog does not give.
//
// The server can answer only until the table's next DDL. So answers are kept across a
// rewind, for when the stream reads the same transaction again.
type Question struct {
	// Name is the definition's name.
	Name string
	// Position is where the transaction begins on the server.
	Position change.Position
	GTID     change.GTID
	// AfterDDL is true if the transaction has DDL, which the answer must reflect.
	AfterDDL bool
}

// answer is the part of a Question that a record stores besides its name and place.
type answer struct {
	GTID     change.GTID `json:"gtid,omitzero"`
	AfterDDL bool        `json:"after_ddl,omitempty"`
}

// Remember keeps the answer to a question.
func (h *History) Remember(q Question, text string) {
	at := place{Server: h.server.Identity, Position: q.Position}
	at.GTIDs.Add(q.GTID)
	h.add(record{At: at, Name: q.Name, Answer: &answer{q.GTID, q.AfterDDL}}, text)
}

// RememberAt keeps an answer for the transaction that follows a checkpoint.
func (h *History) RememberAt(at *change.Checkpoint, name, text string) {
	h.add(record{At: placeOf(at), Name: name, Answer: &answer{}}, text)
}

// Recall returns the last answer to a question, or "".
func (h *History) Recall(q Question) string {
	for _, r := range slices.Backward(h.records) {
		if r.Answer == nil || r.Name != q.Name || r.Answer.AfterDDL != q.AfterDDL {
			continue
		}
		if r.At.Server == h.server.Identity && r.At.Position == q.Position || !q.GTID.IsZero() && r.Answer.GTID == q.GTID {
			return r.text()
		}
	}
	return ""
}
