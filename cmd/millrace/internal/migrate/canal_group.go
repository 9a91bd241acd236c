package migrate

import (
	"errors"
	"regexp"
	"strings"
)

var (
	groupMaster = regexp.MustCompile(`^canal\.instance\.master(\d{1,4})\.address$`)
	// groupStart matches the settings that set only where Canal first started.
	groupStart = regexp.MustCompile(`^canal\.instance\.(master|standby)\d+\.(journal\.name|position|timestamp|gtid)$`)

	errGroupPosition = errors.New("a group has one cursor for all of its servers, " +
		"and it gives the position of only one: import without --position, " +
		"and set source.start to a time before which Canal had sent all changes; later changes are repeated")
)

// isCanalGroup reports whether the destination joins the servers master1, master2 and so
// on, as under spring/group-instance.xml.
func (t *translation) isCanalGroup() bool {
	chosen := t.values["canal.instance.master.address"] == ""
	for key, value := range t.values {
		chosen = chosen || strings.HasSuffix(key, ".spring.xml") && strings.Contains(strings.ToLower(value), "group")
	}
	return chosen && t.values["canal.instance.master1.address"] != ""
}

// canalGroup turns each master into a shard.
func (t *translation) canalGroup() {
	for _, key := range t.unused() {
		if master := groupMaster.FindStringSubmatch(key); master != nil {
			shard := newSection()
			t.canalServers(shard, master[1])
			t.shards.set("master"+master[1], shard.node, "")
		} else if groupStart.MatchString(key) {
			t.drop(key)
		}
	}
	t.warn("Each server of the group becomes a shard. A shard's changes keep their order, " +
		"but changes of different shards are not ordered by time.")
}
