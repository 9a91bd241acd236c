package supervisor

import "time"

const (
	watchInterval = time.Second
	// retryTicks is how often refused files are read again although they have not changed.
	// What they lacked may have come by then, such as a password file or a free port.
	retryTicks = 10
)

// watcher polls the contents of files. Notifications from the file system would need a
// case for each way in which editors, Kubernetes and NFS replace a file.
type watcher struct {
	fingerprint func() string
	// ticks is nil if there is nothing to watch.
	ticks <-chan time.Time
	stop  func()

	// loaded begins empty, which covers a change between the first load and the first poll.
	loaded, last string
	idle         int
}

func newWatcher(fingerprint func() string) *watcher {
	if fingerprint == nil {
		return &watcher{stop: func() {}}
	}
	ticker := time.NewTicker(watchInterval)
	return &watcher{fingerprint: fingerprint, ticks: ticker.C, stop: ticker.Stop}
}

// due is called at each tick. It waits for two equal polls, so that a file which is
// being written, or is missing during a rename, does not stop its stream.
func (w *watcher) due(refused bool) bool {
	before := w.last
	w.last = w.fingerprint()
	w.idle++
	if w.last != before || w.last == w.loaded && (!refused || w.idle < retryTicks) {
		return false
	}
	w.loaded, w.idle = w.last, 0
	return true
}
