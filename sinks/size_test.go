package sinks

import "testing"

func TestSizeAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]Size{
		"0": 0, "4096": 4096, "7b": 7, "512KiB": 512 << 10, " 32 mb ": 32 << 20, "32Mi": 32 << 20, "1.5G": 3 << 29, "2TIB\r": 2 << 40,
	} {
		var got Size
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %d, %v, want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1 PiB", "1,5G", "1bb", "NaN", "Inf", "NaN B", "1e30", "4194304TiB", "1 2"} {
		if got := Size(7); got.UnmarshalText([]byte(text)) == nil || got != 7 {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestSizeIsWrittenInTheLargestWholeUnit(t *testing.T) {
	for size, want := range map[Size]string{0: "0B", 1025: "1025B", 1536 * KiB: "1536KiB", 4 * GiB: "4GiB", 2048 * TiB: "2048TiB"} {
		if got, err := size.MarshalText(); err != nil || string(got) != want {
			t.Errorf("%d: got %s, %v, want %s", size, got, err, want)
		}
	}
}

func FuzzSize(f *testing.F) {
	f.Add("1.5 GiB")
	f.Fuzz(func(t *testing.T, text string) {
		var size, again Size
		if size.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(size.String())); err != nil || again != size || size < 0 {
			t.Errorf("%q is %d, which comes back as %d, %v", text, size, again, err)
		}
	})
}
