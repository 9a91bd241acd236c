package kafka

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// alwaysFits is a size that no topic worth asking about refuses.
const alwaysFits = 512

// encodeToFit encodes e, and again with fewer columns, largest first, until its
// records fit. Key columns stay, and if the rest is not enough, the sender refuses
// what remains.
func (c *encoder) encodeToFit(e *change.Event, topic string, out *change.Buffer) error {
	records, bytes := len(out.Records), len(out.Bytes)
	if err := c.format.Encode(e, out); err != nil {
		return err
	}
	size := largest(out.Records[records:])
	if size <= alwaysFits {
		return nil
	}
	limit, err := c.limits.of(e, topic)
	if err != nil || size <= limit {
		return err
	}
	smaller := *e
	smaller.Before, smaller.After, smaller.Omitted = slices.Clone(e.Before), slices.Clone(e.After), nil
	for _, column := range columnsBySize(e) {
		for _, image := range [][]change.Value{smaller.Before, smaller.After} {
			if image != nil {
				image[column] = change.Value{State: change.Absent}
			}
		}
		smaller.Omitted = append(smaller.Omitted, e.Table.Columns[column].Name)
		out.Records, out.Bytes = out.Records[:records], out.Bytes[:bytes]
		if err := c.format.Encode(&smaller, out); err != nil {
			return err
		}
		if largest(out.Records[records:]) <= limit {
			c.env.Log.Warn("omitted columns from a record that was too large", "table", e.Table.String(),
				"position", e.Tx.Position.String(), "size", size, "limit", limit, "columns", smaller.Omitted)
			break
		}
	}
	return nil
}

func largest(records []change.Record) int {
	size := 0
	for i := range records {
		size = max(size, recordSize(&records[i]))
	}
	return size
}

// columnsBySize lists the columns that are worth omitting, largest first.
func columnsBySize(e *change.Event) []int {
	sizes := make([]int, len(e.Table.Columns))
	for _, image := range [][]change.Value{e.Before, e.After} {
		for column, value := range image {
			sizes[column] += len(value.Data)
		}
	}
	var columns []int
	for column, size := range sizes {
		if size > 0 && !slices.Contains(e.Table.Key, column) {
			columns = append(columns, column)
		}
	}
	slices.SortStableFunc(columns, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	return columns
}

// limits tells encoders how large a record each topic takes. They run ahead of
// the sender, so it asks Kafka itself.
type limits struct {
	*sink
	ctx context.Context // ends when the sender stops

	mu     sync.Mutex
	topics map[string]knownLimit
	quiet  time.Time // Kafka has failed to answer, and is left alone until then
}

type knownLimit struct {
	size    int
	expires time.Time
}

// of returns the largest recordSize that fits the topic of a route. While Kafka is
// away that is the last answer, or what the topic would be created with. It fails
// only if the pipeline ends while e waits for the answer.
func (l *limits) of(e *change.Event, route string) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known, asked := l.topics[route]
	if !asked {
		known.size = int(l.MaxRecordSize)
		if limit, err := strconv.Atoi(l.TopicConfig[maxMessageBytes]); err == nil {
			known.size = min(known.size, limit-framing)
		}
	}
	now := time.Now()
	if now.Before(known.expires) || now.Before(l.quiet) {
		return known.size, nil
	}
	var topic *topicInfo
	var unanswered error
	err := e.Wait("Kafka", func(ctx context.Context, _ func(error)) error {
		topic, unanswered = l.ask(ctx, route)
		return ctx.Err()
	})
	switch {
	case err != nil:
		return 0, err
	case unanswered != nil:
		l.quiet = time.Now().Add(topicMaxAge)
	case topic.missing(): // it is about to be created, perhaps with less than we ask for
		known.expires = now.Add(time.Second)
	default:
		known = knownLimit{min(int(l.MaxRecordSize), l.messageLimit(topic)-framing), now.Add(topicMaxAge)}
	}
	l.topics[route] = known
	return known.size, nil
}

func (l *limits) ask(ctx context.Context, route string) (topic *topicInfo, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	err = l.once(ctx, func(link *link) error {
		located, err := link.locate(route)
		if topic = located[route]; err != nil || topic.missing() {
			return err
		}
		return link.configure(topic)
	})
	return topic, err
}
