package routing

import (
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestRewritesAreBounded(t *testing.T) {
	for _, c := range []struct {
		from  string
		times int
		want  string
	}{
		{strings.Repeat("a", maxExpression+1), 1, "longer than"},
		{strings.Repeat("(a?)", maxGroups+1), 1, "groups"},
		{strings.Repeat("a{1000}", 40), 1, "too large"},
		{"a{1000}", 40, "too large"},
	} {
		var naming Naming
		var err error
		for range c.times {
			err = naming.AddRewrite(c.from, "b", Logical{})
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%d times %.20s: got %v, want %q", c.times, c.from, err, c.want)
		}
	}
}

func FuzzRewrites(f *testing.F) {
	f.Add(".*", strings.Repeat("{0}", 200), "order")
	f.Add(`(.*)_\d+`, "{1}", "order_07")
	f.Add(`a)|(b`, "{1}", "a")
	f.Add(`(x)?.*`, "{1}", "")
	f.Fuzz(func(t *testing.T, from, to, value string) {
		var naming Naming
		for range 8 {
			if naming.AddRewrite(from, to, Logical{KeyField: "k", KeyFrom: from, KeyTo: to}) != nil {
				return
			}
		}
		template, err := naming.ParseEvents("e.{route}")
		if err == nil {
			err = CheckName(template.EventTopic(change.TableName{}, value))
		}
		if err != nil {
			t.Error(err)
		}
	})
}
