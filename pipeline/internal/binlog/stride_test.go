package binlog

import "testing"

// FuzzStrides checks the strides against the column-by-column walk.
func FuzzStrides(f *testing.F) {
	image := "\x00" + "abcd" + "\x02xy" + "\x01\x00z" + "e" + "\x01\x00\x00\x00j"
	for size := range len(image) + 1 {
		f.Add([]byte{4 * 5, 1, 2, 1 * 5, 4}, []byte((image + "more")[:size+size/len(image)*4]))
	}
	f.Add([]byte{1, 5}, []byte("\xfc\x00a"))
	f.Add([]byte{1, 5}, []byte("\x01a"))
	f.Fuzz(func(t *testing.T, columns, data []byte) {
		l := new(Layout)
		for _, c := range columns {
			l.fields = append(l.fields, field{prefix: c % 5, size: int(c / 5)})
		}
		l.strides = stridesOf(l.fields)
		w, want := walk{layout: l, rest: data}, 0
		if w.skipColumns(&imageShape{nullsSize: bitmapSize(len(columns))}) && bitmap(data).count(len(columns)) == 0 {
			want = len(data) - len(w.rest)
		}
		if got := l.fullImageSize(data); got != want {
			t.Errorf("%d bytes, want %d", got, want)
		}
	})
}
