package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/charmap"

	"github.com/millrace-cdc/millrace/pipeline/textfile"
)

const (
	maxSettingsSize = 1 << 20
	maxPositionSize = 64 << 20 // a dump of Connect's offsets topic may be long
	// Rules are compared pairwise, which takes quadratic time.
	maxSettings, maxItems, maxRules = 2000, 5000, 1000
	// maxExpressionsSize bounds all regular expressions together, with a{9} counted as nine letters.
	maxExpressionsSize = 1 << 20
)

// settings are a program's properties. Their values are trimmed.
type settings map[string]string

func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB: is it the right file?", path, limit>>20)
	}
	return data, err
}

func readSettings(path string) (settings, error) {
	data, err := readFile(path, maxSettingsSize)
	if err != nil {
		return nil, err
	}
	values, err := parseSettings(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\x1a", "")

// decodeText decodes text that is not Unicode as Latin-1, in which Java writes properties.
func decodeText(data []byte) string {
	text := textfile.DecodeSettings(data)
	if !utf8.ValidString(text) {
		text, _ = charmap.ISO8859_1.NewDecoder().String(text) // every byte is a character
	}
	return lineEnds.Replace(text)
}

var opensObject = regexp.MustCompile(`(?m)^ *\{\s*"`)

// parseSettings reads Java properties, the JSON of Kafka Connect's REST interface,
// or Strimzi's KafkaConnector.
func parseSettings(data []byte) (values settings, err error) {
	text := decodeText(data)
	switch trimmed := strings.TrimSpace(text); {
	case strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "["):
		values, err = parseConnectorJSON(text)
	case strimziKind.MatchString(text):
		values, err = parseStrimzi(text)
	case opensObject.MatchString(text): // after a comment, say
		values, err = parseConnectorJSON(text)
	default:
		values, err = parseProperties(text)
	}
	if len(values) > maxSettings {
		return nil, fmt.Errorf("it has more than %d settings: is it the right file?", maxSettings)
	}
	for key, value := range values {
		if strings.Count(value, ",")+strings.Count(value, ";") >= maxItems {
			return nil, fmt.Errorf("%s lists more than %d items: shorten it with regular expressions", printable(key), maxItems)
		} else if strings.ContainsAny(value, variableStart+variableEnd) {
			return nil, fmt.Errorf("%s holds a Unicode noncharacter: is it the right file?", printable(key))
		}
	}
	return values, err
}

func parseProperties(text string) (settings, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(joinSurrogates(text) + "\n\n"))
	if err != nil {
		return nil, err
	}
	values := settings{}
	for key, value := range loaded.Map() {
		values[key] = strings.TrimSpace(value)
	}
	return values, nil
}

var escapes = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// joinSurrogates decodes the escaped surrogate pairs that the library would read as two invalid characters.
func joinSurrogates(text string) string {
	return escapes.ReplaceAllStringFunc(text, func(escape string) string {
		var high, low rune
		if _, err := fmt.Sscanf(escape, `\u%4x\u%4x`, &high, &low); err != nil {
			return escape
		}
		return string(utf16.DecodeRune(high, low))
	})
}

func parseConnectorJSON(text string) (settings, error) {
	var members map[string]json.RawMessage
	if err := unmarshal(text, &members); err != nil {
		return nil, err
	}
	if config, wrapped := members["config"]; wrapped {
		members = map[string]json.RawMessage{"name": members["name"]}
		if err := unmarshal(string(config), &members); err != nil {
			return nil, fmt.Errorf("config: %w", err)
		}
	}
	values := settings{}
	for key, raw := range members {
		var value string
		if len(raw) > 0 && (raw[0] == '{' || raw[0] == '[') {
			return nil, fmt.Errorf("%.60q is not a plain value: give one connector's configuration", key)
		} else if json.Unmarshal(raw, &value) != nil {
			value = string(raw) // a number or a boolean
		}
		values[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return values, nil
}

// unmarshal never quotes invalid text in its errors, because the text may hold secrets.
func unmarshal(text string, into any) error {
	err := json.Unmarshal([]byte(text), into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + strings.Count(text[:min(int(syntax.Offset), len(text))], "\n")
		return fmt.Errorf("line %d is not valid JSON: look for a comment, a stray comma, a lone backslash or very deep nesting", line)
	} else if err != nil {
		return errors.New("the JSON has an unexpected structure: is it the right file?")
	}
	return nil
}
