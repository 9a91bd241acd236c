package sinktest

import (
	"encoding/json"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

func noCheckpointAtFirst(s *suite) {
	s.expectInspected(nil)
	s.restart(nil)
	if s.sender.Name() == "" {
		s.Error("the sender has no name")
	}
	s.restart(nil)
	s.expectDelivered()
}

func emptyBatch(s *suite) {
	s.restart(nil)
	first := s.send(s.after(1))
	s.expectInspected(first)
	s.restart(first)
	s.restart(s.send(s.after(5)))
	s.expectDelivered()
}

// expectInspected asks a second sender, which must not disturb the first.
func (s *suite) expectInspected(want *change.Checkpoint) {
	s.Helper()
	other := s.destination.NewSender()
	defer func() {
		if err := other.Stop(); err != nil {
			s.Errorf("Stop of a sender that was not started: %v", err)
		}
	}()
	inspector, ok := other.(sinks.Inspector)
	if !ok {
		return
	}
	progress, err := inspector.Inspect(s.Context())
	if err != nil {
		s.Fatalf("Inspect: %v", err)
	}
	got := progress.Checkpoint
	if got != nil && want != nil && got.Definitions == nil {
		with := *got // Progress need not include the definitions
		with.Definitions, got = want.Definitions, &with
	}
	s.expectCheckpoint("Inspect", got, want)
}

func order(s *suite) {
	var last *change.Checkpoint
	n := uint64(0)
	for range 3 {
		s.restart(last)
		for batch := range uint64(4) {
			for range batch + 1 {
				n++
				s.encodeTransaction(n, 1+n*7%20)
			}
			last = s.send(s.after(n))
		}
		s.expectInspected(last)
	}
	s.restart(last)
	s.expectDelivered()
}

func wholeCheckpoint(s *suite) {
	s.restart(nil)
	full := s.within(4, 2)
	full.Partial.Next = s.within(9, 1).Partial
	full.FileCreated = 1709634000
	full.Snapshot = json.RawMessage(`{"shop.orders":{"after":["<é>",17]}}`)
	full.Prepared = []change.Prepared{
		{XID: "X'61',X'',1", Server: serverUUID, Position: transaction(2).Position, GTID: transaction(2).GTID, GTIDs: s.after(1).GTIDs},
		{XID: "X'62',X'',1", Server: serverUUID, Position: transaction(3).Position},
	}
	full.Definitions = full.Definitions.With(map[string]string{"kept": "1", "changed": "2", "removed": "3", "`a b`.\"é\"": "line\nbreak"})
	s.restart(s.send(full))

	definitions := full.Definitions
	for n, steps := range [][]map[string]string{
		{{"added": "4", "changed": "5", "removed": ""}},
		{nil},
		{{"brief": "6"}, {"brief": "", "removed": "7"}},
		{{"kept": "", "changed": "", "removed": "", "added": "", "`a b`.\"é\"": ""}},
	} {
		var next *change.Checkpoint
		for _, changes := range steps {
			definitions = definitions.With(changes)
			next = s.after(uint64(4 + n))
			next.Definitions = definitions
			s.send(next)
		}
		s.restart(next)
	}
}

func splitTransaction(s *suite) {
	s.restart(nil)
	s.encodeTransaction(1, 1)
	s.encodeRows(2, 0, 3)
	s.restart(s.send(s.within(2, 3)))
	s.encode(&change.Event{Op: change.Commit, Tx: s.encodeRows(2, 3, 5)})
	s.restart(s.send(s.after(2)))
	s.expectDelivered()
}

// positionMovesBack is "position set": what follows is delivered again, on purpose.
func positionMovesBack(s *suite) {
	s.restart(nil)
	s.encodeTransaction(1, 1)
	s.encodeTransaction(2, 2)
	s.restart(s.send(s.after(2)))
	s.restart(s.send(s.after(1)))
	s.encodeTransaction(2, 2)
	s.restart(s.send(s.after(2)))
	s.expectDelivered()
}

// borrowedBuffers checks that the sender does not use a batch after Send, with no later
// call in which it could finish its work.
func borrowedBuffers(s *suite) {
	s.restart(nil)
	for n := uint64(1); n <= 3; n++ {
		s.encodeTransaction(n, 10)
		s.send(s.after(n))
	}
	s.expectDelivered()
}

func sendAfterStop(s *suite) {
	s.restart(nil)
	last := s.send(s.after(1))
	s.encodeTransaction(2, 1)
	s.stop()
	if s.sender.Send(s.Context(), &change.Batch{Records: s.buffer.Records, Checkpoint: s.after(2)}) == nil {
		s.Error("Send succeeded after Stop")
	}
	s.restart(last)
	s.expectDelivered()
}

func stopAtAnyTime(s *suite) {
	s.sender = s.destination.NewSender()
	s.stop()
	s.restart(nil)
	last := s.send(s.after(1))
	s.stop()
	s.restart(last)
}
