package change

import (
	"encoding/json"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
)

// Definitions is an immutable set of named texts that describe the source's databases
// and tables. Names and texts are opaque to senders; both are UTF-8 and never empty. A
// nil *Definitions is empty.
//
// Every checkpoint carries the whole set rather than its changes, so that a sender may
// skip, merge or replay batches freely. The pointer stays the same until DDL changes
// something, which makes Since free for most batches.
//
// Names are hashed into copy-on-write shards, so the cost of With and Since depends on
// what has changed.
type Definitions struct {
	shards [definitionShards]*shard // nil where empty
	size   int
}

const definitionShards = 256

type shard struct{ texts map[string]string }

var shardSeed = maphash.MakeSeed()

func shardOf(name string) uint64 { return maphash.String(shardSeed, name) % definitionShards }

func (d *Definitions) shard(i uint64) *shard {
	if d == nil {
		return nil
	}
	return d.shards[i]
}

func (s *shard) all() map[string]string {
	if s == nil {
		return nil
	}
	return s.texts
}

// Len returns the number of names.
func (d *Definitions) Len() int {
	if d == nil {
		return 0
	}
	return d.size
}

// Get returns the text of a name, or "".
func (d *Definitions) Get(name string) string { return d.shard(shardOf(name)).all()[name] }

// With returns d with changes applied. An empty text removes its name.
func (d *Definitions) With(changes map[string]string) *Definitions {
	if len(changes) == 0 {
		return d
	}
	next := new(Definitions)
	if d != nil {
		*next = *d
	}
	for name, text := range changes {
		i := shardOf(name)
		own := next.shards[i]
		if own == nil || own == d.shard(i) {
			own = &shard{make(map[string]string, len(own.all())+1)}
			maps.Copy(own.texts, next.shards[i].all())
		}
		next.size -= len(own.texts)
		own.texts[name] = text
		if text == "" {
			delete(own.texts, name)
		}
		next.size += len(own.texts)
		next.shards[i] = own
		if len(own.texts) == 0 {
			next.shards[i] = nil
		}
	}
	return next
}

// Since yields, sorted by name, the changes that turn old into d. Since(nil) yields everything.
func (d *Definitions) Since(old *Definitions) iter.Seq2[string, string] {
	return func(yield func(name, text string) bool) {
		if d == old {
			return
		}
		var changed []string
		for i := range uint64(definitionShards) {
			changed = d.shard(i).appendChanged(changed, old.shard(i))
		}
		slices.Sort(changed)
		for _, name := range changed {
			if !yield(name, d.Get(name)) {
				return
			}
		}
	}
}

func (s *shard) appendChanged(names []string, old *shard) []string {
	if s == old {
		return names
	}
	for name, text := range s.all() {
		if old.all()[name] != text {
			names = append(names, name)
		}
	}
	for name := range old.all() {
		if s.all()[name] == "" {
			names = append(names, name)
		}
	}
	return names
}

// MarshalJSON implements json.Marshaler.
func (d *Definitions) MarshalJSON() ([]byte, error) { return json.Marshal(maps.Collect(d.Since(nil))) }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Definitions) UnmarshalJSON(data []byte) error {
	var texts map[string]string
	err := json.Unmarshal(data, &texts)
	*d = *d.With(texts)
	return err
}
