package migrate

import (
	"slices"
	"strings"
)

const topicCreation = "topic.creation."

// debeziumTopicCreation carries over the groups in which Connect creates topics.
func (t *translation) debeziumTopicCreation() {
	const defaults = topicCreation + "default."
	t.drop(defaults+"include", defaults+"exclude") // which Connect ignores
	t.topicSettings(t.sink, defaults)

	names, key := t.get(topicCreation + "groups")
	var groups []section
	for _, name := range slices.DeleteFunc(splitList(names), func(name string) bool { return name == "default" }) {
		prefix, group := topicCreation+name+".", newSection()
		include, includeKey := t.expressions(prefix + "include")
		exclude, _ := t.expressions(prefix + "exclude")
		if len(include) == 0 { // it has no topic
			continue
		}
		group.set("include", include, printable(includeKey))
		setList(group, "exclude", exclude, "")
		t.topicSettings(group, prefix)
		for _, number := range []string{"partitions", "replication.factor"} {
			if t.number(prefix+number, 0) < 0 && t.number(defaults+number, 0) > 0 {
				t.differ(prefix+number, "a group takes the sink's number, not the broker's: write the number")
			}
		}
		groups = append(groups, group)
	}
	setList(t.sink, "topic_groups", groups, key)
	for _, key := range t.unused() {
		if strings.HasPrefix(key, topicCreation) { // of a group that is not listed
			t.drop(key)
		}
	}
}

func (t *translation) topicSettings(into section, prefix string) {
	if count := t.number(prefix+"partitions", -1); count > 0 {
		into.set("partitions", count, printable(prefix+"partitions"))
	}
	if count := t.number(prefix+"replication.factor", -1); count > 0 {
		into.set("replication_factor", count, printable(prefix+"replication.factor"))
	}
	config := newSection()
	for _, key := range t.unused() {
		if name, found := strings.CutPrefix(key, prefix); found && plainKey.MatchString(key) {
			value, _ := t.get(key)
			config.node.Content = append(config.node.Content, toNode(name), toNode(value))
		}
	}
	if len(config.node.Content) > 0 {
		into.set("topic_config", config.node, printable(prefix+"*"))
	}
}
