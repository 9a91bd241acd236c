package history

import "slices"

// Earlier returns the texts that a name has had, newest first.
func (h *History) Earlier(name string) (texts []string) {
	for _, r := range slices.Backward(h.records) {
		if r.Name == name && r.Answer == nil && r.text() != "" && !slices.Contains(texts, r.text()) {
			texts = append(texts, r.text())
		}
	}
	return texts
}
