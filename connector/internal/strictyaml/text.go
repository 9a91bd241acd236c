package strictyaml

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/textfile"
)

// MaxSize is the size in bytes of the largest file that Decode reads.
const MaxSize = 1 << 20

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// Text copied from a web page has no-break spaces where YAML needs plain
	// ones: in the indentation, after a list's dash and after a key's colon.
	layout      = regexp.MustCompile(`(?m)^[- \x{a0}]*(?:\w+:[ \x{a0}]+)?`)
	blankLines  = regexp.MustCompile(`(?m)^[ \t]+$`)
	indentation = regexp.MustCompile(`(?m)^[ \t]+`)
	quoted      = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// normalize returns a file as UTF-8 with no byte order mark and with Unix line
// ends. Every line keeps its number.
func normalize(data []byte) (string, *Problem) {
	if len(data) > MaxSize {
		return "", &Problem{Err: fmt.Errorf("the file is larger than %d MiB, too large for a configuration", MaxSize>>20)}
	}
	text := lineEnds.Replace(textfile.DecodeSettings(data))
	if i := strings.IndexFunc(text, isUnreadable); i >= 0 {
		return "", &Problem{
			Line: 1 + strings.Count(text[:i], "\n"),
			Err:  errors.New("the line has a control character, or is not UTF-8: save the file as plain text in UTF-8"),
		}
	}
	text = layout.ReplaceAllStringFunc(text, func(s string) string { return strings.ReplaceAll(s, "\u00a0", " ") })
	if json.Valid([]byte(text)) {
		text = quoted.ReplaceAllStringFunc(text, requote)
	}
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		text = indentation.ReplaceAllString(text, " ") // inside braces indentation has no meaning, and may be tabs
	}
	return blankLines.ReplaceAllString(text, ""), nil
}

// requote rewrites a JSON string without the escapes that the YAML library
// lacks: \/ and surrogate pairs.
func requote(literal string) string {
	var text string
	if json.Unmarshal([]byte(literal), &text) != nil {
		return literal
	}
	return strconv.Quote(text)
}

func isUnreadable(r rune) bool {
	return r == utf8.RuneError || unicode.IsControl(r) && r != '\n' && r != '\t'
}
