package jsonb

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
)

var (
	errDamagedDiff = errors.New("damaged JSON diff")
	errMisfit      = errors.New("a JSON diff does not apply to the document in the row's before image")
)

// Operations of a diff.
const (
	replace = iota
	insert
	remove
)

// maxIdleNodes bounds what a Patcher keeps after a large document.
const maxIdleNodes = 1 << 14

// A Patcher applies diffs to documents. It expands only the containers that lie on a
// diff's path, and prints the rest from their binary form. The zero value is ready.
type Patcher struct {
	root node
	// lists[:used] hold the members of the expanded containers. The others are spare memory.
	lists [][]node
	used  int
	keys  []byte // keys of paths, without their escapes
	printer
}

type node struct {
	key []byte // in an object
	value
	list int // 1 + its index in lists, once expanded
}

// Append appends the text of a document after a list of diffs.
func (p *Patcher) Append(dst, document, diffs []byte, style Style) ([]byte, error) {
	defer p.release()
	p.root = node{value: root(document)}
	p.printer = printer{style: style, budget: len(document) + len(diffs)}
	for len(diffs) > 0 {
		operation := diffs[0]
		path, rest, ok := cutCounted(diffs[1:])
		var operand []byte
		if ok && operation != remove {
			operand, rest, ok = cutCounted(rest)
		}
		if !ok || operation > remove || len(path) == 0 || path[0] != '$' {
			return nil, errDamagedDiff
		}
		if err := p.apply(operation, path[1:], root(operand)); err != nil {
			return nil, err
		}
		diffs = rest
	}
	dst = p.node(dst, &p.root, 0)
	return dst, p.err
}

func (p *Patcher) release() {
	held := len(p.lists)
	for _, list := range p.lists[:p.used] {
		clear(list)
		held += cap(list)
	}
	if held > maxIdleNodes || cap(p.keys) > maxIdleNodes {
		p.lists, p.keys = nil, nil
	}
	p.root, p.used, p.keys = node{}, 0, p.keys[:0]
}

// cutCounted cuts off bytes that follow their length, which is encoded as in the
// client protocol.
func cutCounted(data []byte) (field, rest []byte, ok bool) {
	if len(data) == 0 {
		return nil, nil, false
	}
	size, rest := uint64(data[0]), data[1:]
	if size >= 251 {
		digits := [...]int{0, 2, 3, 8, 0}[size-251]
		if digits == 0 || digits > len(rest) {
			return nil, nil, false
		}
		size = 0
		for _, digit := range slices.Backward(rest[:digits]) {
			size = size<<8 | uint64(digit)
		}
		rest = rest[digits:]
	}
	if size > uint64(len(rest)) {
		return nil, nil, false
	}
	return rest[:size], rest[size:], true
}

func (p *Patcher) apply(operation byte, path []byte, operand value) error {
	target := &p.root
	for len(path) > 0 {
		step, rest, ok := p.cutStep(path)
		if !ok {
			return errDamagedDiff
		}
		path = rest
		if isArray := target.isContainer() && !target.isObject(); !step.isKey && !isArray && step.index == 0 {
			continue // anything else counts as an array of itself
		}
		if !target.isContainer() || step.isKey != target.isObject() {
			return errMisfit
		}
		if !p.unfold(target) {
			return errDamaged
		}
		members := &p.lists[target.list-1]
		i, found := step.find(*members)
		switch last := len(path) == 0; {
		case last && operation == insert && (!found || !step.isKey):
			*members = slices.Insert(*members, i, node{key: step.key, value: operand})
			return nil
		case !found:
			return errMisfit
		case last && operation == remove:
			*members = slices.Delete(*members, i, i+1)
			return nil
		}
		target = &(*members)[i]
	}
	if operation != replace {
		return errMisfit
	}
	target.value, target.list = operand, 0
	return nil
}

// find returns where the step's member is, or else where it would go.
func (s step) find(members []node) (int, bool) {
	if s.isKey { // the server orders keys by length first
		return slices.BinarySearchFunc(members, s.key, func(member node, key []byte) int {
			return cmp.Or(cmp.Compare(len(member.key), len(key)), bytes.Compare(member.key, key))
		})
	}
	i := s.index
	if s.fromEnd {
		i = len(members) - 1 - i
	}
	return min(max(i, 0), len(members)), i >= 0 && i < len(members)
}

func (p *Patcher) unfold(n *node) bool {
	if n.list != 0 {
		return true
	}
	var c container
	if !c.open(n.value) || !p.spend(c.header) {
		return false
	}
	if p.used == len(p.lists) {
		p.lists = append(p.lists, nil)
	}
	members := slices.Grow(p.lists[p.used][:0], c.count)[:c.count]
	p.lists[p.used] = members
	p.used++
	n.list = p.used
	for i := range members {
		member, ok := &members[i], true
		if n.isObject() {
			member.key, ok = c.key(i)
		}
		if ok {
			member.value, ok = c.value(i)
		}
		if !ok {
			return false
		}
	}
	return true
}

func (p *Patcher) node(dst []byte, n *node, depth int) []byte {
	switch {
	case n.list == 0:
		return p.value(dst, n.value, depth)
	case depth >= maxDepth:
		return p.fail(errTooDeep)
	}
	opening, closing := brackets(n.isObject())
	dst = append(dst, opening)
	members := p.lists[n.list-1]
	for i := range members {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if n.isObject() {
			if !p.spend(len(members[i].key)) {
				return p.fail(errDamaged)
			}
			dst = append(appendQuoted(dst, members[i].key), ": "...)
		}
		dst = p.node(dst, &members[i], depth+1)
		if p.err != nil {
			return nil
		}
	}
	return append(dst, closing)
}
