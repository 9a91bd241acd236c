package textfile

import "testing"

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"aé":                    "aé",
		"\xef\xbb\xbfaé":        "aé",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"\xff\xfea\x00\xe9":     "a\ufffd",
		"a\xe9":                 "a\xe9",
	} {
		if got, settings := Decode([]byte(data)), DecodeSettings([]byte(data)); got != want || settings != want {
			t.Errorf("%q gave %q and %q, want %q", data, got, settings, want)
		}
	}
	for _, unmarked := range []string{"a\x00\xe9\x00", "\x00a\x00\xe9"} {
		if got, settings := Decode([]byte(unmarked)), DecodeSettings([]byte(unmarked)); got != unmarked || settings != "aé" {
			t.Errorf("%q gave %q and %q", unmarked, got, settings)
		}
	}
}
