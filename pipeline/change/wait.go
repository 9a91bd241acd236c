package change

import "context"

// A Call is work for which an Encoder needs another service, such as a schema
// registry. It must return ctx.Err() once ctx ends. A Call that retries passes the
// error of each attempt to failed.
type Call func(ctx context.Context, failed func(error)) error

// A Waiter runs an Encoder's calls, shows them in the stream's status, and cancels
// them when the pipeline ends.
type Waiter interface {
	Wait(service string, call Call) error
}

// Wait runs call and returns its error, which Encode must return in turn. An Encoder
// must not block in any other way. The status shows service as what the stream is
// waiting for, such as "the schema registry".
func (e *Event) Wait(service string, call Call) error {
	if e.Waiter == nil {
		return call(context.Background(), func(error) {})
	}
	return e.Waiter.Wait(service, call)
}
