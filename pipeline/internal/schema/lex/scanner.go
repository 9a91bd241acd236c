// Package lex splits SQL into tokens as the server does.
package lex

import (
	"encoding/hex"
	"errors"
	"math/big"
	"regexp"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
)

// Mode is a session's sql_mode.
type Mode uint64

// The modes that change what DDL means. Oracle, MSSQL and MaxDB are gone from MySQL 8.
const (
	RealAsFloat        Mode = 1 << 0
	ANSIQuotes         Mode = 1 << 2
	NoBackslashEscapes Mode = 1 << 20
	Oracle             Mode = 1 << 9
	MSSQL              Mode = 1 << 10
	MaxDB              Mode = 1 << 12
	EmptyStringIsNull  Mode = 1 << 32 // MariaDB only
	RoundFractions     Mode = 1 << 34 // MariaDB only
	TruncateFractions  Mode = 1 << 32 // MySQL only
)

// NoTableOptions are the modes under which a server prints a table without its
// character set: NO_TABLE_OPTIONS, which ORACLE and its like imply, MYSQL323, MYSQL40 and ANSI.
const NoTableOptions Mode = 1<<14 | 1<<16 | 1<<17 | 1<<18

// Dialect is all that the reading of a statement depends on.
type Dialect struct {
	MariaDB bool
	Mode    Mode
	// Charset is that of the text; nil means UTF-8.
	Charset *charset.Charset
	// Version, if set, turns conditional comments for later server versions into plain
	// comments. A binlog needs no Version, because the server blanks the ! of the comments
	// that it skipped.
	Version int
}

// Has reports whether the mode is on.
func (d Dialect) Has(m Mode) bool { return d.Mode&m != 0 }

// Kind is the kind of a Token.
type Kind uint8

// Kinds of Token.
const (
	End    Kind = iota
	Word        // a keyword or a bare name
	Quoted      // a quoted name
	String
	Number
	Bytes // a hexadecimal or bit literal
	Symbol
)

// Token is one lexical unit, without its quotes and escapes.
type Token struct {
	Kind Kind
	Text string // in UTF-8, except for Bytes
	Raw  string // a String's bytes as the client sent them

	start int
}

// Is reports whether t is the given upper-case keyword or symbol.
func (t Token) Is(word string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && len(t.Text) == len(word) && strings.EqualFold(t.Text, word)
}

// IsName reports whether t can be an identifier.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// Scanner yields the tokens of a text. It drops comments and reads the content of
// conditional ones. It works on the client's bytes and converts token by token, because
// the bytes after an introducer such as _binary are not in the client's character set.
type Scanner struct {
	dialect     Dialect
	text        string
	at, start   int
	conditional bool // inside /*! */
	afterName   bool // the last token was a name, or a dot after one
	err         error
}

// NewScanner returns a Scanner at the start of text.
func NewScanner(d Dialect, text string) Scanner { return Scanner{dialect: d, text: text} }

// Err reports a quote or comment that was never closed.
func (s *Scanner) Err() error { return s.err }

// Span returns the offsets at which the last token starts and ends.
func (s *Scanner) Span() (start, end int) { return s.start, s.at }

// Seek continues from an offset.
func (s *Scanner) Seek(offset int) { s.at, s.afterName = offset, false }

// Next returns the next token, which is of kind End when there is none.
func (s *Scanner) Next() Token {
	before := s.at
	s.skipBlanks()
	s.start = s.at
	qualified := s.afterName && s.at == before
	token := s.scan(qualified)
	token.start = s.start
	s.afterName = token.IsName() || qualified && token.Is(".")
	return token
}

func (s *Scanner) scan(qualified bool) Token {
	if s.at >= len(s.text) {
		return Token{}
	}
	switch c := s.text[s.at]; {
	case c == '`', c == '"' && s.dialect.Has(ANSIQuotes):
		return Token{Kind: Quoted, Text: s.utf8(s.quoted(c, false))}
	case c == '[' && s.dialect.MariaDB && s.dialect.Has(MSSQL):
		return Token{Kind: Quoted, Text: s.utf8(s.quoted(']', false))}
	case c == '\'', c == '"':
		raw := s.quoted(c, !s.dialect.Has(NoBackslashEscapes))
		return Token{Kind: String, Text: s.utf8(raw), Raw: raw}
	case !qualified && (isDigit(c) || c == '.' && isDigit(s.byteAt(s.at+1))) && s.number():
		return Token{Kind: Number, Text: s.text[s.start:s.at]}
	case isWordByte(c):
		return s.word(qualified)
	case c == '\\' && s.byteAt(s.at+1) == 'N':
		s.at += 2
		return Token{Kind: Word, Text: "NULL"}
	}
	s.at++
	return Token{Kind: Symbol, Text: s.text[s.start:s.at]}
}

func (s *Scanner) skipBlanks() {
	for s.at < len(s.text) {
		switch rest := s.text[s.at:]; {
		case rest[0] <= ' ':
			s.at++
		case rest[0] == '#', strings.HasPrefix(rest, "--") && s.byteAt(s.at+2) <= ' ':
			line, _, _ := strings.Cut(rest, "\n")
			s.at += len(line)
		case s.conditional && strings.HasPrefix(rest, "*/"):
			s.at, s.conditional = s.at+2, false
		case strings.HasPrefix(rest, "/*"):
			s.comment()
		default:
			return
		}
	}
}

func (s *Scanner) comment() {
	s.at += 2
	nests := skippedVersion.MatchString(s.text[s.at:min(s.at+7, len(s.text))])
	if s.dialect.MariaDB && strings.HasPrefix(s.text[s.at:], "M!") {
		s.at++
	}
	if s.byteAt(s.at) == '!' {
		digits, version := 0, 0
		for ; digits < 6 && isDigit(s.byteAt(s.at+1+digits)); digits++ {
			version = version*10 + int(s.text[s.at+1+digits]-'0')
		}
		if digits < 5 {
			digits, version = 0, 0
		}
		if s.dialect.Version == 0 || version <= s.dialect.Version {
			s.at, s.conditional = s.at+1+digits, true
			return
		}
	}
	for {
		body, rest, closed := strings.Cut(s.text[s.at:], "*/")
		if !closed {
			s.at, s.err = len(s.text), errors.New("a comment is never closed")
			return
		}
		s.at += len(body) + 2
		if !nests || !strings.Contains(body, "/*") || !strings.Contains(rest, "*/") {
			return
		}
	}
}

// skippedVersion matches the start of a conditional comment, even after the server has
// blanked its '!'. Unlike a plain comment, one that is skipped may contain other
// comments.
var skippedVersion = regexp.MustCompile(`^M?[ !]\d{5}`)

// number consumes a number, unless the digits begin a name such as 1st.
func (s *Scanner) number() bool {
	end := s.digitsFrom(s.at)
	whole := s.byteAt(end) != '.'
	if !whole {
		end = s.digitsFrom(end + 1)
	}
	if s.byteAt(end)|0x20 == 'e' {
		exponent := end + 1
		if c := s.byteAt(exponent); c == '+' || c == '-' {
			exponent++
		}
		if isDigit(s.byteAt(exponent)) {
			end, whole = s.digitsFrom(exponent), false
		}
	}
	if whole && isWordByte(s.byteAt(end)) {
		return false
	}
	s.at = end
	return true
}

func (s *Scanner) word(qualified bool) Token {
	for isWordByte(s.byteAt(s.at)) {
		s.at += s.width()
	}
	word := s.text[s.start:s.at]
	switch {
	case qualified:
	case len(word) == 1 && s.byteAt(s.at) == '\'' && strings.Contains("xXbB", word):
		value, ok := binaryLiteral(word[0]|0x20, s.quoted('\'', false))
		if !ok {
			s.err = errors.New("a hexadecimal or bit literal has a wrong digit")
		}
		return Token{Kind: Bytes, Text: value}
	case len(word) > 2 && word[0] == '0':
		if value, ok := binaryLiteral(word[1], word[2:]); ok {
			return Token{Kind: Bytes, Text: value}
		}
	}
	return Token{Kind: Word, Text: s.utf8(word)}
}

func binaryLiteral(base byte, digits string) (string, bool) {
	switch {
	case base == 'x':
		value, err := hex.DecodeString("0"[:len(digits)%2] + digits)
		return string(value), err == nil
	case base != 'b' || strings.Trim(digits, "01") != "":
		return "", false
	}
	value, _ := new(big.Int).SetString("0"+digits, 2)
	return string(value.FillBytes(make([]byte, (len(digits)+7)/8))), true
}

func (s *Scanner) quoted(closer byte, escapes bool) string {
	var unescaped []byte
	s.at++
	for from := s.at; s.at < len(s.text); {
		switch c, next := s.text[s.at], s.byteAt(s.at+1); {
		case c == '\\' && escapes && s.at+1 < len(s.text):
			unescaped = appendUnescaped(append(unescaped, s.text[from:s.at]...), next)
		case c != closer:
			s.at += s.width()
			continue
		case next == closer:
			unescaped = append(unescaped, s.text[from:s.at+1]...)
		default:
			s.at++
			return string(unescaped) + s.text[from:s.at-1]
		}
		s.at += 2
		from = s.at
	}
	s.err = errors.New("a quote is never closed")
	return ""
}

func appendUnescaped(dst []byte, c byte) []byte {
	if i := strings.IndexByte("0bnrtZ", c); i >= 0 {
		return append(dst, "\x00\b\n\r\t\x1a"[i])
	}
	if c == '%' || c == '_' {
		dst = append(dst, '\\')
	}
	return append(dst, c)
}

// width is 2 at a character whose second byte could be mistaken for a backslash or a backtick.
func (s *Scanner) width() int {
	c := s.text[s.at]
	if c <= 0x80 || s.dialect.Charset == nil || s.byteAt(s.at+1) < 0x40 {
		return 1
	}
	switch name := s.dialect.Charset.Name; {
	case name == "gbk", name == "gb18030",
		name == "big5" && c >= 0xA1,
		(name == "sjis" || name == "cp932") && (c <= 0x9F || c >= 0xE0):
		return 2
	}
	return 1
}

func (s *Scanner) utf8(raw string) string { return ToUTF8(s.dialect.Charset, raw) }

// ToUTF8 converts text from a character set; nil means that it should be UTF-8 already.
func ToUTF8(from *charset.Charset, text string) string {
	if from != nil {
		text = string(from.AppendUTF8(nil, []byte(text)))
	}
	return strings.ToValidUTF8(text, "?")
}

func (s *Scanner) byteAt(i int) byte {
	if i < len(s.text) {
		return s.text[i]
	}
	return 0
}

func (s *Scanner) digitsFrom(i int) int {
	for isDigit(s.byteAt(i)) {
		i++
	}
	return i
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c == '$' || c >= 0x80
}
