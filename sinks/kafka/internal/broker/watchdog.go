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

var errSilent = errors.New("no progress")

// Do runs work, and kills the link if ctx ends or if send_timeout passes
// without a call of Progress. Work uses the link's context.
func (l *Link) Do(ctx context.Context, work func() error) error {
	defer context.AfterFunc(ctx, func() { l.kill(ctx.Err()) })()
	watchdog := time.AfterFunc(l.options.SendTimeout, func() { l.kill(errSilent) })
	l.mu.Lock()
	l.watchdog, l.stepped, l.unsent, l.trouble = watchdog, time.Now(), 0, nil
	l.mu.Unlock()

	err := work()

	l.mu.Lock()
	defer l.mu.Unlock()
	watchdog.Stop()
	l.watchdog = nil
	cause := context.Cause(l.ctx)
	switch {
	case !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed) || cause == nil:
		return err
	case errors.Is(cause, errSilent) && l.trouble != nil:
		return fmt.Errorf("%w with Kafka at %v for %v (send_timeout): %w", cause, l.options.Seeds, l.options.SendTimeout, l.trouble)
	case errors.Is(cause, errSilent):
		return fmt.Errorf("%w with Kafka at %v for %v (send_timeout)", cause, l.options.Seeds, l.options.SendTimeout)
	}
	return cause
}

// Once runs work under Do, with a link of its own.
func (o Options) Once(ctx context.Context, work func(*Link) error, options ...kgo.Opt) error {
	l, err := o.Dial(options...)
	if err != nil {
		return err
	}
	defer l.Close()
	return l.Do(ctx, func() error { return work(l) })
}

// Progress says that a step is done, and that the next has so many bytes to
// write. Counting only those keeps a client that sends the same records over and
// over from looking as if it got on.
func (l *Link) Progress(unsent int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stepped, l.unsent = time.Now(), unsent
	if l.watchdog != nil {
		l.watchdog.Reset(l.options.SendTimeout)
	}
}

func (l *Link) wrote(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsent -= n; l.unsent > 0 && l.watchdog != nil {
		l.watchdog.Reset(l.options.SendTimeout)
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

// meteredConn reports the progress of large writes, so that a large record on a
// slow network is not taken for a broker that does not answer.
type meteredConn struct {
	net.Conn
	link *Link
}

func (c meteredConn) Write(p []byte) (int, error) {
	const step = 256 << 10
	written := 0
	for ; len(p)-written > step; c.link.wrote(step) {
		n, err := c.Conn.Write(p[written : written+step])
		if written += n; err != nil {
			return written, err
		}
	}
	n, err := c.Conn.Write(p[written:])
	return written + n, err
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
