package delivery

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
)

const maxFaults = 3

// scenario bounds one search. Together they are far smaller than one that has everything at once.
type scenario struct {
	name string
	// These describe the source: see newSource.
	transactions, stages string
	gtids                bool
	*source

	kinds fault
	// cuts lists the batches that the pipeline may make: see cut.
	cuts []string
	// These describe the sink.
	spools, misses, unfenced bool
	// plainRival turns the second machine's fallback off.
	plainRival bool
	// fresh begins with no checkpoint. Otherwise the stream has just stored its first.
	fresh bool
	// saves adds the periodic save. Without it the local checkpoint trails as far as it can.
	saves bool
	// faults defaults to maxFaults.
	faults int
	// large leaves the scenario out of a short run.
	large bool
	// interleaved lets everything happen inside an attempt at Kafka, and inside a save.
	interleaved bool
	firstSeq    uint64
}

const everyday = crash | lostReply | failedSave | lostFile | outage | takeover

var single, mixed = []string{"c", "s"}, []string{"c", "s", "cc", "cs", "sc"}

// scenarios are ordered by size.
var scenarios = []scenario{
	{
		name: "the last seq", transactions: "A",
		kinds: crash | outage, cuts: single, spools: true, firstSeq: 1<<53 - SeqJump,
	},
	{
		name: "no transactions", transactions: "A A",
		kinds: lostReply | outage | lateWrite, cuts: single, spools: true, unfenced: true,
	},
	{
		name: "lost state, no transactions", transactions: "A",
		kinds: crash | lostState, cuts: single, spools: true, saves: true, unfenced: true,
	},
	{
		name: "rewind", transactions: "A",
		kinds: crash | lostReply | outage | rewind, cuts: single, spools: true, saves: true, faults: 4,
	},
	{
		name: "lost state", transactions: "A",
		kinds: crash | lostFile | outage | lostState, cuts: single, spools: true, saves: true, faults: 4,
	},
	{
		name: "another sink", transactions: "A A",
		kinds: crash | failedSave | outage | otherSink, cuts: single, spools: true, saves: true,
	},
	{
		name: "saves", stages: "Aa",
		kinds: everyday &^ takeover, cuts: single, spools: true, saves: true, interleaved: true,
	},
	{
		name: "no fallback", transactions: "A", stages: "A",
		kinds: everyday, cuts: single,
	},
	{
		name: "trailing", transactions: "A A .",
		kinds: crash | outage, cuts: mixed, spools: true,
	},
	{
		name: "misses", transactions: "A", stages: "A",
		kinds: everyday, cuts: single, misses: true,
	},
	{
		name: "trailing snapshot", transactions: "A", stages: "-A",
		kinds: crash | outage, faults: 2, cuts: []string{"c", "s", "cs"}, spools: true,
	},
	{
		name: "claims", transactions: "A",
		kinds: everyday, cuts: single, spools: true, interleaved: true,
	},
	{
		name: "failover", transactions: "A B A", gtids: true,
		kinds: crash | outage | failover, cuts: mixed, spools: true,
	},
	{
		name: "rival's seq", transactions: ". A .",
		kinds: takeover | otherSink, faults: 2, cuts: []string{"c", "cc"}, spools: true, plainRival: true,
	},
	{
		name: "equal seq", transactions: ". .", stages: "Aa",
		kinds: takeover, faults: 1, cuts: []string{"c", "s", "ccs"}, spools: true, plainRival: true,
	},
	{
		name: "stale copies", transactions: "A", stages: "A",
		kinds: crash | outage | takeover, cuts: []string{"c", "s", "sc"}, spools: true, plainRival: true,
	},
	{
		name: "stale repair", transactions: "A", stages: "a",
		kinds: crash | outage | takeover, cuts: single, spools: true, plainRival: true,
	},
	{
		name: "first start", transactions: "A",
		kinds: everyday, cuts: single, spools: true, fresh: true, plainRival: true, large: true,
	},
	{
		name: "progress", transactions: ". A", stages: "-A",
		kinds: crash | lostReply | outage, cuts: mixed, spools: true, large: true,
	},
	{
		name: "repair", transactions: "A", stages: "a",
		kinds: everyday, cuts: mixed, spools: true, plainRival: true,
	},
	{
		name: "everything", transactions: "AA", stages: "A", gtids: true,
		kinds: everyday, cuts: single, spools: true, plainRival: true, large: true,
	},
}

// begin returns the first world, in which so many faults may happen.
func (s scenario) begin(faults int) *world {
	s.source = newSource(s.transactions, s.stages, s.gtids, s.kinds&failover != 0)
	s.firstSeq++
	w := &world{scenario: &s, faults: faults}
	if s.fresh {
		return w
	}
	for _, name := range []string{"starts", "reads the claim", "claims", "fences", "resumes", "plans a batch", "saves before the commit", "commits"} {
		number := uint16(2 * slices.IndexFunc(moves, func(m move) bool { return m.name == name }))
		if w.allows(number) {
			w.apply(number)
		}
	}
	if w.machines[0].sent == nil {
		panic("a first start stores no checkpoint")
	}
	w.machines[0].save()
	return w
}

// node is a world that has been reached, and the way there.
type node struct {
	parent  int32
	move    uint16 // twice the index in moves, plus the machine
	faults  uint8
	settled bool
	// calm is the first world that follows without a fault, or -1.
	calm int32
}

type search struct {
	first *world
	nodes []node
	seen  map[uint64]int32
	key   key
}

// run visits every world breadth first, so the history that it returns is a
// shortest one that breaks an invariant. It is empty if there is none.
func (s *search) run() (history string) {
	type entry struct {
		id    int32
		world *world
	}
	id, _ := s.add(s.first, node{parent: -1})
	var after world
	for frontier := []entry{{id, s.first}}; len(frontier) > 0; frontier = frontier[1:] {
		before := frontier[0]
		frontier[0].world = nil
		for number := range uint16(2 * len(moves)) {
			if !before.world.allows(number) {
				continue
			}
			after = *before.world
			after.apply(number)
			if after.check(before.world); after.violation != "" {
				return s.history(before.id, number)
			}
			id, isNew := s.add(&after, node{parent: before.id, move: number})
			if isNew {
				frontier = append(frontier, entry{id, new(after)})
			}
			// A failed attempt that changes nothing is not progress.
			if from := &s.nodes[before.id]; from.calm < 0 && id != before.id && isCalm(before.world, number) {
				from.calm = id
			}
		}
		if s.nodes[before.id].calm < 0 {
			if before.world.checkEnd(); before.world.violation != "" {
				return s.history(before.id) + before.world.violation
			}
		}
	}
	return s.findLivelock()
}

// isCalm reports whether a move is part of the run that invariant 6 speaks of, in
// which Kafka comes back at once and nothing else goes wrong.
func isCalm(w *world, number uint16) bool {
	m := &moves[number/2]
	return m.fault == 0 && (!w.kafka.down || m.name == "sees Kafka come back" || w.atomic())
}

func (w *world) atomic() bool {
	return !w.interleaved && (w.machines[0].busy() || w.machines[1].busy())
}

func (w *world) allows(number uint16) bool {
	next, m := &moves[number/2], &w.machines[number%2]
	if next.fault != 0 && (w.kinds&next.fault == 0 || w.faults == 0) {
		return false
	}
	if w.atomic() && (!m.busy() || int(number/2) >= len(commitMoves)+len(connectMoves) && next.fault != crash) {
		return false
	}
	return next.enabled(w, m)
}

func (w *world) apply(number uint16) {
	next := &moves[number/2]
	if next.fault != 0 {
		w.faults--
	}
	next.do(w, &w.machines[number%2])
}

// add returns the id of a world. The world is new unless it was reached before with no more faults.
func (s *search) add(w *world, way node) (id int32, isNew bool) {
	s.key.world(w)
	hash := xxhash.Sum64(s.key.bytes)
	if id, known := s.seen[hash]; known && int(s.nodes[id].faults) >= w.faults {
		return id, false
	}
	way.faults, way.calm = uint8(w.faults), -1
	id, s.nodes = int32(len(s.nodes)), append(s.nodes, way)
	s.seen[hash] = id
	return id, true
}

// findLivelock follows the calm run from each world, which must end.
func (s *search) findLivelock() (history string) {
	var path []int32
	for start := range s.nodes {
		path = path[:0]
		for id := int32(start); id >= 0 && !s.nodes[id].settled; id = s.nodes[id].calm {
			if slices.Contains(path, id) {
				return s.history(id) + "invariant 6: from here the stream runs in circles"
			}
			path = append(path, id)
		}
		for _, id := range path {
			s.nodes[id].settled = true
		}
	}
	return ""
}

// history replays the way to a world, and then more moves.
func (s *search) history(id int32, more ...uint16) string {
	for ; s.nodes[id].parent >= 0; id = s.nodes[id].parent {
		more = slices.Insert(more, 0, s.nodes[id].move)
	}
	var text strings.Builder
	w := *s.first
	for i, number := range more {
		before := w
		w.apply(number)
		w.check(&before)
		m := &w.machines[number%2]
		fmt.Fprintf(&text, "%2d. %c %-36s %-8s Kafka %s, fallback %s\n", i+1, 'X'+number%2, moves[number/2].name, m.core.mode,
			w.describe(w.kafka.checkpoint), w.describe(m.queue.tail))
	}
	return text.String() + w.violation
}

func TestSearch(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("TestEveryGuardIsNeeded runs this search without the race detector, which has nothing to find in one goroutine")
	}
	if fields := reflect.TypeFor[Core]().NumField(); fields != coreFields {
		t.Fatalf("Core has %d fields: add the new ones to key.core, or the search takes different worlds for one", fields)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	for _, scenario := range scenarios {
		if scenario.large && testing.Short() {
			continue
		}
		t.Run(scenario.name, func(t *testing.T) {
			first := scenario.begin(cmp.Or(scenario.faults, maxFaults))
			s := &search{first: first, seen: map[uint64]int32{}, key: key{source: first.source}}
			if history := s.run(); history != "" {
				t.Fatalf("the shortest history that breaks an invariant:\n%s", history)
			}
			t.Logf("%d worlds", len(s.nodes))
		})
	}
}
