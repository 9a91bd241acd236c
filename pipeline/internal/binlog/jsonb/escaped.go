package jsonb

import "github.com/millrace-cdc/millrace/pipeline/direct/jsontext"

// AppendEscaped appends the text of a document as the inside of a JSON string, in one
// pass. compact omits the space between tokens. It declines a document that is damaged
// or has a value of an SQL type that JSON lacks.
func AppendEscaped(dst, document []byte, style Style, compact bool) (_ []byte, traits jsontext.Traits, ok bool) {
	p := escapingPrinter{printer: printer{style: style, budget: len(document)}, space: 1}
	if compact {
		p.space = 0
	}
	out := p.value(jsontext.Reserve(dst, len(document)), root(document), 0)
	if p.err != nil {
		return dst, 0, false
	}
	return out, p.traits, true
}

type escapingPrinter struct {
	printer
	space  int // bytes after a comma or a colon
	traits jsontext.Traits
}

func (p *escapingPrinter) value(dst []byte, v value, depth int) []byte {
	switch {
	case v.isContainer():
		return p.container(dst, v, depth)
	case v.typ == stringType:
		if text, ok := counted(v.data); ok && p.spend(len(text)) {
			return p.text(dst, text)
		}
	case v.typ != opaqueType: // numbers and literals need no escapes
		return p.printer.value(dst, v, depth)
	}
	return p.fail(errDamaged)
}

func (p *escapingPrinter) container(dst []byte, v value, depth int) []byte {
	var c container
	if depth >= maxDepth || !c.open(v) || !p.spend(c.header) {
		return p.fail(errDamaged)
	}
	opening, closing := brackets(v.isObject())
	dst = append(dst, opening)
	for i := range c.count {
		if i > 0 {
			dst = p.punctuate(dst, ',')
		}
		if v.isObject() {
			key, ok := c.key(i)
			if !ok || !p.spend(len(key)) {
				return p.fail(errDamaged)
			}
			dst = p.punctuate(p.text(dst, key), ':')
		}
		member, ok := c.value(i)
		if !ok {
			return p.fail(errDamaged)
		}
		dst = p.value(dst, member, depth+1)
		if p.err != nil {
			return nil
		}
	}
	return append(dst, closing)
}

func (p *escapingPrinter) punctuate(dst []byte, mark byte) []byte {
	return append(dst, mark, ' ')[:len(dst)+1+p.space]
}

func (p *escapingPrinter) text(dst, text []byte) []byte {
	start := len(dst) + len(`\"`)
	dst, traits := jsontext.AppendEscaped(append(dst, `\"`...), text)
	p.traits |= traits & jsontext.NonASCII // a Control's escape is plain text to the outer string
	if once := dst[start:]; len(once) != len(text) {
		end := len(dst)
		dst, _ = jsontext.AppendEscaped(dst, once)
		dst = append(dst[:start], dst[end:]...)
	}
	return append(dst, `\"`...)
}
