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

// MaxWait bounds a step that is slow but making progress. By default, brokers reject a
// longer transaction timeout.
const MaxWait = 15 * time.Minute

var errSilent = errors.New("no progress")

// Do runs work, and kills the link if ctx ends or if send_timeout passes without a call
// of Progress. Time for which a broker throttles the client does not count. work must
// use the link's context.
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

// Once runs work under Do, on a new link.
func (o Options) Once(ctx context.Context, work func(*Link) error, options ...kgo.Opt) error {
	l, err := o.Dial(options...)
	if err != nil {
		return err
	}
	defer l.Close()
	return l.Do(ctx, func() error { return work(l) })
}

// Progress reports that a step is done. Writing bytes does not count as progress:
// buffers accept megabytes that may never arrive, and a client may resend the same
// bytes forever.
func (l *Link) Progress() { l.Allow(l.options.SendTimeout) }

// Allow is like Progress, but gives the next step a time limit other than send_timeout.
func (l *Link) Allow(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stepped, l.allowance = time.Now(), d
	l.arm()
}

// excuse stops the watchdog from counting the current step's time before until.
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

// Pause waits before a request that failed with cause is retried. It does not count as progress.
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

// meteredConn counts the arrival of fetched records as progress, so that a slow link is
// not mistaken for an unresponsive broker.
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

// troubleLog keeps the errors that the client retries silently, so that a timeout can name its cause.
type troubleLog struct{ link *Link }

// Level rises to debug when a step is slow. Only the client's debug log says why a
// broker is rejecting records, for example because too few replicas are in sync.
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
