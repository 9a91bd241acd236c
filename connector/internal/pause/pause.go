// Package pause stores and reads the pause of a stream.
//
// A pause is two records in the mailbox that carries snapshot requests. A command writes the Order.
// The process that runs the stream stops it, releases its sinks and its state directory, and then
// writes the Confirmation. A paused stream is thus a stopped stream that a process will restart.
// Every operation on a stopped stream therefore works on a paused one, with no second code path.
//
// A resume overwrites the Order. A tombstone would not do: a replica of the state topic can miss
// one, and requests also vanish when their topic is dropped.
package pause

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

const (
	orderID        = snapshot.ReservedPrefix + "pause"
	confirmationID = snapshot.ReservedPrefix + "paused"

	// version is the first version of this format. It is not 1, because the first release reads any
	// record of version 1 as a snapshot request. That release reports and removes all other records.
	version = 2
)

var errDamaged = errors.New("the stream's pause record is damaged: run `millrace resume`")

// Order says whether the stream should be paused.
type Order struct {
	Version int `json:"version"`
	// ID distinguishes one pause from the next. It is empty in an order to resume.
	ID string    `json:"id,omitempty"`
	At time.Time `json:"at"`
}

// Confirmation says that a process has stopped the stream.
type Confirmation struct {
	Version int `json:"version"`
	// ID is the Order's.
	ID   string `json:"id"`
	Host string `json:"host"`
	// Fallbacks holds, by sink, the Seq up to which changes wait on that host's disk.
	Fallbacks map[string]uint64 `json:"fallbacks,omitempty"`
}

// State is the pause state in a stream's mailboxes.
type State struct {
	// Order is a pause if any mailbox has one, so that adding a sink does not resume the stream. It
	// is nil if the stream was never paused.
	Order *Order
	// Confirmation is nil until that pause has been confirmed.
	Confirmation *Confirmation
	// Unreadable is set for an order that is damaged or too new, which counts as a pause.
	Unreadable error
}

// Paused reports whether the stream should be paused.
func (s State) Paused() bool { return s.Unreadable != nil || s.Order != nil && s.Order.ID != "" }

// Resumed reports whether the last order was to resume.
func (s State) Resumed() bool { return s.Order != nil && !s.Paused() }

// Read returns the state without blocking. It is as recent as sinks.Mailbox.Requests.
func Read(s *stream.Sinks) State { return read(s.Mailboxes()...) }

func read(mailboxes ...sinks.Mailbox) (state State) {
	for _, mailbox := range mailboxes {
		if body, found := mailbox.Requests()[orderID]; found && !state.Paused() {
			state.Order, state.Unreadable = decode[Order](body)
		}
	}
	if state.Order == nil {
		return state
	}
	// An unreadable confirmation is ignored, and will be written again.
	if confirmation, err := decode[Confirmation](mailboxes[0].Requests()[confirmationID]); err == nil && confirmation.ID == state.Order.ID {
		state.Confirmation = confirmation
	}
	return state
}

func decode[T any](body []byte) (*T, error) {
	var header struct{ Version int }
	record := new(T)
	switch err := json.Unmarshal(body, &header); {
	case header.Version > version:
		return nil, fmt.Errorf("a newer Millrace paused or resumed the stream (record version %d; "+
			"this version reads up to %d): upgrade, or run `millrace resume` with this version", header.Version, version)
	case err != nil || header.Version < version || json.Unmarshal(body, record) != nil:
		return nil, errDamaged
	}
	return record, nil
}

// Request stores a new pause in the first mailbox, and in every other sink that has a mailbox and a
// checkpoint, so that removing a sink does not resume the stream.
func Request(ctx context.Context, s *stream.Sinks, hasRun func(sink int) bool) error {
	order, first := Order{Version: version, ID: rand.Text(), At: time.Now().UTC()}, s.Mailboxes()[0]
	err := post(ctx, first, orderID, order)
	for i, sink := range s.All {
		if mailbox, ok := sink.Sender.(sinks.Mailbox); ok && mailbox != first && hasRun(i) && err == nil {
			err = post(ctx, mailbox, orderID, order)
		}
	}
	return err
}

// Resume ends the pause in every mailbox that has one. It always writes to the first mailbox, in
// case a process has seen a pause that is no longer stored.
func Resume(ctx context.Context, s *stream.Sinks) error {
	for i, mailbox := range s.Mailboxes() {
		if i > 0 && !read(mailbox).Paused() {
			continue
		}
		if err := post(ctx, mailbox, orderID, Order{Version: version, At: time.Now().UTC()}); err != nil {
			return err
		}
	}
	return nil
}

// Confirm records that this process has stopped the stream for the pause that it has seen.
func Confirm(ctx context.Context, seen View) error {
	host, _ := os.Hostname() // only for messages
	confirmation := Confirmation{Version: version, ID: seen.Order.ID, Host: host, Fallbacks: map[string]uint64{}}
	for i, progress := range seen.Progress {
		if progress.Fallback != nil {
			confirmation.Fallbacks[seen.sinks.All[i].Name()] = progress.Fallback.Seq
		}
	}
	return post(ctx, seen.sinks.Mailboxes()[0], confirmationID, confirmation)
}

func post(ctx context.Context, mailbox sinks.Mailbox, id string, record any) error {
	body, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return mailbox.Post(ctx, id, body)
}
