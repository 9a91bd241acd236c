package change

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	uuidA = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	uuidB = "8a94f357-aab4-11df-86ab-c80aa9429562"
)

func gtids(t testing.TB, text string) GTIDSet {
	t.Helper()
	set, err := ParseGTIDSet(text)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestGTIDSetAgreesWithAPlainSetAndWithGoMySQL(t *testing.T) {
	dice, sources := rand.New(rand.NewPCG(1, 1)), []string{uuidA, uuidA + ":fix", uuidB + ":only_tagged"}
	draw := func() (set GTIDSet, plain map[GTID]bool) {
		plain, peer := map[GTID]bool{}, mysql.NewMysqlGTIDSet()
		for range dice.IntN(40) {
			g := GTID{Source: sources[dice.IntN(len(sources))], Number: 1 + dice.Uint64N(12)}
			set.Add(g)
			plain[g] = true
			if err := peer.Update(g.String()); err != nil {
				t.Fatal(err)
			}
		}
		if read, err := mysql.ParseMysqlGTIDSet(set.String()); err != nil || !read.Equal(&peer) {
			t.Fatalf("wrote %s, and go-mysql has %s (%v)", set, peer.String(), err)
		}
		if read := gtids(t, peer.String()); read.String() != set.String() {
			t.Fatalf("read %s as %s", peer.String(), read)
		}
		return set, plain
	}
	for range 500 {
		a, inA := draw()
		b, inB := draw()
		union, both, subset := a.Union(b), a.Intersection(b), true
		for _, source := range sources {
			for number := range uint64(14) {
				g := GTID{Source: source, Number: number}
				subset = subset && (inA[g] || !inB[g])
				if a.Contains(g) != inA[g] || union.Contains(g) != (inA[g] || inB[g]) || both.Contains(g) != (inA[g] && inB[g]) {
					t.Fatalf("%s: a %s, b %s, union %s, intersection %s", g, a, b, union, both)
				}
			}
		}
		if a.ContainsAll(b) != subset || !a.ContainsAll(both) || !union.ContainsAll(b) {
			t.Fatalf("ContainsAll is wrong for %s and %s", a, b)
		}
	}
}

func TestMariaDBPositions(t *testing.T) {
	a, b := gtids(t, "0-1-10, 1-1-5"), gtids(t, "0-2-12,1-3-4,2-2-1")
	moved := a.Clone()
	moved.Add(GTID{"0", 9, 3})
	for want, got := range map[string]GTIDSet{
		"0-1-10,1-1-5": a, "0-2-12,1-1-5,2-2-1": a.Union(b), "0-1-10,1-3-4": a.Intersection(b), "0-9-3,1-1-5": moved,
	} {
		if got.String() != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if !a.Contains(GTID{"0", 7, 10}) || a.Contains(GTID{"0", 1, 11}) || a.Contains(GTID{"2", 1, 1}) {
		t.Error("Contains is wrong")
	}
}

func TestParseGTIDSetRefuses(t *testing.T) {
	for _, text := range []string{uuidA, uuidA + ":", uuidA + ":0", uuidA + ":5-3", uuidA + ":tag", uuidA + ":1:tag", "0-1", "0-1-x", "binlog.000001:4"} {
		if set, err := ParseGTIDSet(text); err == nil {
			t.Errorf("%q was read as %s", text, set)
		}
	}
}

func TestAddingTheNextGTIDAllocatesNothing(t *testing.T) {
	set, g := gtids(t, uuidA+":1-5"), GTID{Source: uuidA, Number: 5}
	if allocations := testing.AllocsPerRun(100, func() { g.Number++; set.Add(g) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
	if want := fmt.Sprintf("%s:1-%d", uuidA, g.Number); set.String() != want {
		t.Errorf("got %s, want %s", set, want)
	}
}

func FuzzParseGTIDSet(f *testing.F) {
	f.Add(uuidA + ":1-5:7:tag:1-3,\n" + uuidB + ":9")
	f.Add("0-1-42,1-2-7")
	f.Fuzz(func(t *testing.T, text string) {
		if set, err := ParseGTIDSet(text); err == nil {
			if again := gtids(t, set.String()); again.String() != set.String() || !again.ContainsAll(set) {
				t.Fatalf("%s reads back as %s", set, again)
			}
		}
	})
}
