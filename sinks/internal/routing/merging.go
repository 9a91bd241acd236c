package routing

import (
	"cmp"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// Merging returns what a table's topic requires of its messages. It depends on no other
// table or shard, so adding one changes no key and no schema.
//
// A shard's schemas are named after their topic. Shards often differ in the names of
// their databases and tables, and a registry refuses a schema of another name under the
// same subject.
func (r *Router) Merging(name change.TableName) format.Merging {
	s := r.lookUp(name)
	m := s.Topic.Merging(name)
	m.ShardsApart = m.ShardsApart || s.UniqueKeys
	if s.Topic.naming.Shard != "" {
		topic := cmp.Or(s.Topic.ofAnyShard, s.Topic).Topic(name)
		m.KeyName, m.ValueName = cmp.Or(m.KeyName, topic), cmp.Or(m.ValueName, topic)
	}
	return m
}

// Vouches reports whether a route sets unique_keys for a table.
func (r *Router) Vouches(name change.TableName) bool { return r.lookUp(name).UniqueKeys }

// OwnsTopic reports whether no other shard can send to a table's topic.
func (r *Router) OwnsTopic(name change.TableName) bool {
	return r.lookUp(name).Topic.Merging(name).ShardsApart
}

// MayMergeTables reports whether tables may share a topic with nothing to tell their keys apart.
func (r *Router) MayMergeTables() bool {
	for _, rule := range r.namers() {
		if len(rule.Topic.naming.rewrites) > 0 || !rule.UniqueKeys && !r.keepsApart(rule, rule.Topic.HasDatabase(), rule.Topic.HasTable()) {
			return true
		}
	}
	return false
}

// Merging returns what the template and the rewrites alone require of a table's
// messages. A name that has been rewritten is not trusted to keep shards apart.
func (t *Template) Merging(name change.TableName) (m format.Merging) {
	plain := t.expand(name, "")
	topic := t.naming.rewrite(plain, &m)
	m.ShardsApart = t.hasShard && topic == plain
	return m
}
