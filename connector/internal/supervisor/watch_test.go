package supervisor

import (
	"strings"
	"testing"
)

func TestWatcherWaitsForFilesToSettle(t *testing.T) {
	for _, test := range []struct {
		polls, want string // a fingerprint at each tick, and ! where it loads
		refused     bool
	}{
		{polls: "aaaa", want: ".!.."},
		{polls: "aabbb", want: ".!.!."},
		{polls: "aaxaaa", want: ".!...."},
		{polls: "aaxybb", want: ".!...!"},
		{polls: "aaaaaaaaaaaaa", want: ".!.........!.", refused: true},
	} {
		var now rune
		var got strings.Builder
		w := watcher{fingerprint: func() string { return string(now) }}
		for _, now = range test.polls {
			got.WriteString(map[bool]string{true: "!", false: "."}[w.due(test.refused)])
		}
		if got.String() != test.want {
			t.Errorf("%s: loads at %s, not %s", test.polls, &got, test.want)
		}
	}
}
