package txn

import (
	"context"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Publisher writes records with no transaction and no checkpoint, and fences no producer.
type Publisher struct{ catalog *catalog }

// NewPublisher returns a Publisher that has not connected yet.
func (o *Options) NewPublisher() (*Publisher, error) {
	p, err := o.newProducer(func(acknowledgement) error { return nil })
	if err != nil {
		return nil, err
	}
	return &Publisher{newCatalog(o, p, func(string) bool { return false })}, nil
}

// Publish makes one attempt. After an error some records may have arrived, and the
// Publisher must be closed.
func (p *Publisher) Publish(ctx context.Context, records []change.Record) error {
	return p.catalog.link.Do(ctx, func() error {
		if err := p.catalog.prepare(records); err != nil {
			return err
		}
		return p.catalog.produce(records, "")
	})
}

// Close closes the connections.
func (p *Publisher) Close() { p.catalog.link.Close() }
