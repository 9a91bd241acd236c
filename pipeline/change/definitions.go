package change

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
)

// Definitions is an immutable set of named texts that describe the source's
// databases and tables. Names and texts are opaque to senders; both are UTF-8
// and never empty. A nil *Definitions is empty.
//
// Every checkpoint carries the whole set rather than its changes, so that a
// sender may skip, merge or replay batches freely. The pointer stays the same
// until DDL changes something, which makes Since free for most batches.
type Definitions struct {
	texts map[string]string
}

func (d *Definitions) all() map[string]string {
	if d == nil {
		return nil
	}
	return d.texts
}

// Len returns the number of names.
func (d *Definitions) Len() int { return len(d.all()) }

// Get returns the text of a name, or "".
func (d *Definitions) Get(name string) string { return d.all()[name] }

// With returns d with changes applied. An empty text removes its name.
func (d *Definitions) With(changes map[string]string) *Definitions {
	if len(changes) == 0 {
		return d
	}
	texts := maps.Clone(d.all())
	if texts == nil {
		texts = make(map[string]string, len(changes))
	}
	for name, text := range changes {
		if text == "" {
			delete(texts, name)
		} else {
			texts[name] = text
		}
	}
	return &Definitions{texts}
}

// Since yields, sorted by name, the changes that make d of old. Since(nil)
// yields everything.
func (d *Definitions) Since(old *Definitions) iter.Seq2[string, string] {
	return func(yield func(name, text string) bool) {
		if d == old {
			return
		}
		var changed []string
		for name, text := range d.all() {
			if old.Get(name) != text {
				changed = append(changed, name)
			}
		}
		for name := range old.all() {
			if d.Get(name) == "" {
				changed = append(changed, name)
			}
		}
		slices.Sort(changed)
		for _, name := range changed {
			if !yield(name, d.Get(name)) {
				return
			}
		}
	}
}

// MarshalJSON implements json.Marshaler.
func (d *Definitions) MarshalJSON() ([]byte, error) { return json.Marshal(d.all()) }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Definitions) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &d.texts) }
