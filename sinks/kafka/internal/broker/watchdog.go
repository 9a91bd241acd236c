package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxWait bounds a step that is slow but gets on. Brokers refuse a transaction
// timeout above it unless told otherwise.
const MaxWait = 15 * time.Minute

var errSilent = errors.New("no progress")

// Do runs work, and kills the link if ctx ends or if send_timeout passes without a
// call of Progress. Time for which a broker throttles the client does not count.
// Work uses the link's context.
func (l *Link) Do(ctx context.Context, work func() error) error {
	defer context.AfterFunc(ctx, func() { l.kill(ctx.Err()) })()
	watchdog := time.AfterFunc(MaxWait, func() { l.kill(errSilent) })
	l.mu.Lock()
	l.watchdog, l.trouble = watchdog, nil
	l.mu.Unlock()
	l.Progress()

	err := work()

	l.mu.Lock()
	defer l.mu.Unlock()
	watchdog.Stop()
	l.watchdog = nil
	cause := context.Cause(l.ctx)
	switch {
	case !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed) || cause == nil:
		return l.classify(err)
	case errors.Is(cause, errSilent) && l.trouble != nil:
		return l.classify(fmt.Errorf("%w with Kafka at %v for %v (send_timeout): %w", cause, l.options.Seeds, l.allowance, l.trouble))
	case errors.Is(cause, errSilent):
		return fmt.Errorf("%w with Kafka at %v for %v (send_timeout)", cause, l.options.Seeds, l.allowance)
	}
	return cause
}

// TimedOut reports whether the watchdog has killed the link for lack of progress.
func (l *Link) TimedOut() bool { return errors.Is(context.Cause(l.ctx), errSilent) }

// Once runs work under Do, with a link of its own.
func (o Options) Once(ctx context.Context, work func(*Link) error, options ...kgo.Opt) error {
	l, err := o.Dial(options...)
	if err != nil {
		return err
	}
	defer l.Close()
	return l.Do(ctx, func() error { return work(l) })
}

// Progress says that a step is done. Bytes that are written are no progress: buffers
// take megabytes that may never arrive, and a client may send the same ones for ever.
func (l *Link) Progress() { l.Allow(l.options.SendTimeout) }

// Allow is Progress before a step that may take longer than send_timeout.
func (l *Link) Allow(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stepped, l.allowance = time.Now(), d
	l.arm()
}

// excuse makes the current step's time count from then, at the earliest.
func (l *Link) excuse(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until.After(l.excused) {
		l.excused = until
		l.arm()
	}
}

func (l *Link) arm() {
	if l.watchdog != nil {
		limit := min(max(l.excused.Sub(l.stepped), 0)+l.allowance, max(MaxWait, l.options.SendTimeout))
		l.watchdog.Reset(limit - time.Since(l.stepped))
	}
}

// Pause waits before a request is made again because of cause. That is no progress.
func (l *Link) Pause(tries int, cause error) error {
	l.note(cause)
	select {
	case <-time.After(backoff(tries)):
		return nil
	case <-l.ctx.Done():
		return l.ctx.Err()
	}
}

func (l *Link) note(trouble error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.trouble = trouble
	}
}

// meteredConn counts the arrival of fetched records as progress, so that a thin link
// is not taken for a broker that does not answer.
type meteredConn struct {
	net.Conn
	link *Link
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if 0 < n && n < len(p) && c.link.fetching.Load() {
		c.link.excuse(time.Now())
	}
	return n, err
}

// troubleLog keeps the errors that the client retries without telling, so that a
// timeout can name its cause.
type troubleLog struct{ link *Link }

// Level rises for a step that drags, because only the client's debug log says why
// a broker turns records back, as it does with too few replicas in sync.
func (t troubleLog) Level() kgo.LogLevel {
	t.link.mu.Lock()
	defer t.link.mu.Unlock()
	if t.link.watchdog != nil && time.Since(t.link.stepped) > t.link.options.SendTimeout/4 {
		return kgo.LogLevelDebug
	}
	return kgo.LogLevelInfo
}

func (t troubleLog) Log(_ kgo.LogLevel, message string, attributes ...any) {
	for _, attribute := range attributes {
		switch value := attribute.(type) {
		case error:
			t.link.note(value)
		case string:
			if message == "produced" && strings.Contains(value, "retrying") {
				t.link.note(fmt.Errorf("%.300s", value))
			}
		}
	}
}
