package cluster

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// balancer is the standard cooperative-sticky balancer, except that a reload moves only the streams
// that it added.
//
// Workers reload one after another, so a new stream first goes to the only worker that has it. The
// standard balancer would even that out by moving, and so interrupting, another of that worker's
// streams. This balancer moves the new stream instead, once a worker with fewer streams has it too.
//
// The protocol is the standard one, so any worker may be the group leader. Only the leader's
// balancer is called, and from one goroutine. A new leader starts with no state. That is correct,
// because a new leader means that the workers have changed.
type balancer struct {
	kgo.GroupBalancer
	// offered holds each worker's subscriptions in the last rebalance, by member id.
	offered map[string][]string
	// settled is false from a change of workers until all streams have been evened out.
	settled bool
}

func newBalancer() *balancer { return &balancer{GroupBalancer: kgo.CooperativeStickyBalancer()} }

// MemberBalancer implements kgo.GroupBalancer.
func (b *balancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	round, err := kgo.NewConsumerBalancer(b, members)
	return round, round.MemberTopics(), err
}

// Balance implements kgo.ConsumerBalancerBalance.
func (b *balancer) Balance(round *kgo.ConsumerBalancer, partitions map[string]int32) kgo.IntoSyncAssignment {
	offered, fresh := map[string][]string{}, map[string]bool{}
	round.EachMember(func(member *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
		before, known := b.offered[member.MemberID]
		b.settled = b.settled && known
		offered[member.MemberID] = slices.Clone(meta.Topics)
		for _, topic := range meta.Topics {
			fresh[topic] = fresh[topic] || !slices.Contains(before, topic)
		}
	})
	b.settled, b.offered = b.settled && len(offered) == len(b.offered), offered
	if b.settled {
		pin(round, fresh)
	}
	plan := b.GroupBalancer.(kgo.ConsumerBalancerBalance).Balance(round, partitions)
	b.settled = b.settled || assignsAll(plan.(*kgo.BalancePlan), partitions)
	return plan
}

// pin makes the owner the only subscriber of each stream that has an owner and is not fresh.
func pin(round *kgo.ConsumerBalancer, fresh map[string]bool) {
	owners := map[string][]string{}
	round.EachMember(func(member *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
		for _, owned := range meta.OwnedPartitions {
			if len(owned.Partitions) > 0 && !fresh[owned.Topic] && slices.Contains(meta.Topics, owned.Topic) {
				owners[owned.Topic] = append(owners[owned.Topic], member.MemberID)
			}
		}
	})
	round.EachMember(func(member *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
		meta.Topics = slices.DeleteFunc(meta.Topics, func(topic string) bool {
			return owners[topic] != nil && !slices.Contains(owners[topic], member.MemberID)
		})
	})
}

// assignsAll reports whether every stream has an owner. A stream that is moving has none for one rebalance.
func assignsAll(plan *kgo.BalancePlan, partitions map[string]int32) bool {
	var unassigned int
	for _, count := range partitions {
		unassigned += int(count)
	}
	for _, topics := range plan.AsMemberIDMap() {
		for _, assigned := range topics {
			unassigned -= len(assigned)
		}
	}
	return unassigned == 0
}
