package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// group plays the coordinator's part.
type group struct {
	t          *testing.T
	leader     *balancer
	generation int32
	offers     map[string][]string
	owned      map[string]map[string][]int32
}

// rebalance runs rounds until every stream has an owner, and returns the owners.
func (g *group) rebalance() map[string]string {
	for range 5 {
		var members []kmsg.JoinGroupResponseMember
		for _, id := range slices.Sorted(maps.Keys(g.offers)) {
			metadata := g.leader.JoinGroupMetadata(g.offers[id], g.owned[id], g.generation)
			members = append(members, kmsg.JoinGroupResponseMember{MemberID: id, ProtocolMetadata: metadata})
		}
		round, topics, err := g.leader.MemberBalancer(members)
		if err != nil {
			g.t.Fatal(err)
		}
		partitions := map[string]int32{}
		for topic := range topics {
			partitions[topic] = 1
		}
		plan, err := round.(kgo.GroupMemberBalancerOrError).BalanceOrError(partitions)
		if err != nil {
			g.t.Fatal(err)
		}
		g.owned, g.generation = plan.(*kgo.BalancePlan).AsMemberIDMap(), g.generation+1
		owners := map[string]string{}
		for id, its := range g.owned {
			for topic, assigned := range its {
				if len(assigned) > 0 {
					owners[topic] = id
				}
			}
		}
		if len(owners) == len(topics) {
			return owners
		}
	}
	g.t.Fatal("the group does not settle")
	return nil
}

func (g *group) demandEven(after string, owners map[string]string) {
	counts := map[string]int{}
	for id := range g.offers {
		counts[id] = 0
	}
	for _, id := range owners {
		counts[id]++
	}
	if all := slices.Sorted(maps.Values(counts)); all[len(all)-1]-all[0] > 1 {
		g.t.Errorf("after %s the workers have %v streams", after, counts)
	}
}

func TestReloadsMoveOnlyNewStreams(t *testing.T) {
	streams := func(n int) (names []string) {
		for i := range n {
			names = append(names, fmt.Sprint("s", i))
		}
		return names
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		workers, before, added := 1+random.IntN(5), 1+random.IntN(12), 1+random.IntN(12)
		g := &group{t: t, leader: newBalancer(), offers: map[string][]string{}}
		var owners map[string]string
		for i := range workers {
			g.offers[fmt.Sprint("w", i)] = streams(before)
			owners = g.rebalance()
		}
		g.demandEven("the start", owners)

		unchanged := owners
		reload := func(count int) {
			for _, i := range random.Perm(workers) {
				g.offers[fmt.Sprint("w", i)] = streams(count)
				owners = g.rebalance()
				for _, name := range streams(min(before, count)) {
					if owners[name] != unchanged[name] {
						t.Fatalf("seed %d: %s has moved", seed, name)
					}
				}
			}
		}
		reload(before + added)
		g.demandEven("a reload", owners)

		left := 1 + random.IntN(before)
		reload(left)
		g.offers["late"] = streams(left)
		g.demandEven("a join", g.rebalance())
	}
}
