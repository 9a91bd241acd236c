package supervisor

import "time"

const (
	watchInterval = time.Second
	// retryTicks is the number of ticks after which rejected files are read again even if they have
	// not changed. What they lacked, such as a password file or a free port, may be there by then.
	retryTicks = 10
)

// watcher polls the contents of files. Notifications from the file system would need special
// handling for each way in which editors, Kubernetes and NFS replace a file.
type watcher struct {
	fingerprint func() string
	// ticks is nil if there is nothing to watch.
	ticks <-chan time.Time
	stop  func()

	// loaded starts empty, so that a change between the first load and the first poll is not missed.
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
